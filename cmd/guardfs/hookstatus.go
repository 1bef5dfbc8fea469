package main

import (
	"os"
	"strings"
	"time"

	"guardfs/intercept/install"
	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal"
)

type hookJSON struct {
	Agent     string `json:"agent"`
	Installed bool   `json:"installed"`
	// Active is never inferred from the settings: an agent may skip a hook that it does not trust, and not say so.
	Active    bool       `json:"active"`
	LastFired *time.Time `json:"last_fired,omitempty"`
	Files     []string   `json:"files"`
	// Problems say why a hook that is installed does less than it should.
	Problems []string `json:"problems,omitempty"`

	flaws []install.Flaw
}

// hooks lists the agents that guardfs is installed in, or has heard from.
func (in *invocation) hooks() []hookJSON {
	var fired map[string]disk.Time
	in.withRecords(func(j journal.Journal) { fired, _ = j.LastHookTimes() })
	hooks := []hookJSON{}
	for _, name := range install.Agents {
		if hook := hookState(name, in.workspace, fired); hook.Installed || hook.LastFired != nil {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

func hookState(agent, workspace string, fired map[string]disk.Time) hookJSON {
	hook := hookJSON{Agent: agent, Files: append([]string{}, install.Registered(agent, workspace, os.Getenv)...)}
	if last, ok := fired[agent]; ok {
		hook.LastFired = new(last.Time())
	}
	hook.Installed = len(hook.Files) > 0
	hook.flaws = install.Flaws(agent, workspace, os.Getenv)
	read := len(hook.Files)
	for _, flaw := range hook.flaws {
		problem := text.Quote(flaw.File) + ": " + text.Printable(flaw.Cause)
		if flaw.Outdated {
			problem += "; run `" + reinstallCommand(agent, flaw.File) + "`"
		} else {
			read--
		}
		hook.Problems = append(hook.Problems, problem)
	}
	hook.Active = read > 0 && hook.LastFired != nil
	return hook
}

// warnOfIdleHook speaks up before an agent starts whose hook is installed, but will not do all of its work.
func (in *invocation) warnOfIdleHook(agent string) {
	hook := hookState(agent, in.workspace, nil)
	for _, problem := range hook.Problems {
		notify(problem)
	}
	if hook.Installed && install.ReadsProjectOnlyAtRoot(agent) && in.dir != in.workspace && install.Registered(agent, "", os.Getenv) == nil {
		notify(agent + " does not read the project's settings from a subfolder, so its hook will not fire; start it in " +
			text.Quote(in.workspace) + ", or run `" + installCommand(agent, false) + "`")
	}
}

// forgetFiring makes a hook that was just changed prove itself again.
func (in *invocation) forgetFiring(name string) {
	in.withRecords(func(j journal.Journal) { _ = j.ForgetHookTime(name) })
}

func (hook hookJSON) describe() string {
	switch {
	case len(hook.Problems) > 0:
		return text.Either(hook.Active, "active", "installed") + ", but " + strings.Join(hook.Problems, "; ")
	case hook.Active:
		return "active, last fired " + text.When(*hook.LastFired)
	case hook.Installed:
		return "installed, but has not fired here yet; restart the agent, and see that it trusts the hook"
	}
	return "in no settings that guardfs knows, last fired " + text.When(*hook.LastFired)
}
