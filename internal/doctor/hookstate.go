package doctor

import (
	"os"
	"strings"
	"time"

	"guardfs/intercept/install"
	"guardfs/internal/agents"
	"guardfs/internal/disk"
	"guardfs/internal/text"
)

// A Hook is how things stand with guardfs in one agent.
type Hook struct {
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

// Hooks lists the agents that guardfs is installed in, or has heard from. fired says when each last was.
func Hooks(workspace string, fired map[string]disk.Time) []Hook {
	hooks := []Hook{}
	for _, name := range agents.Names() {
		if hook := hookOf(name, workspace, fired); hook.Installed || hook.LastFired != nil {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

func hookOf(agent, workspace string, fired map[string]disk.Time) Hook {
	hook := Hook{Agent: agent, Files: append([]string{}, install.Registered(agent, workspace, os.Getenv)...)}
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

// HookWarnings say why the hook of an agent that is about to start in dir will not do all of its work.
func HookWarnings(agent, workspace, dir string) []string {
	hook := hookOf(agent, workspace, nil)
	if hook.Installed && agents.Named(agent).RootOnly && dir != workspace && install.Registered(agent, "", os.Getenv) == nil {
		return append(hook.Problems, agent+" does not read the project's settings from a subfolder, so its hook will not fire; start it in "+
			text.Quote(workspace)+", or run `"+installCommand(agent, false)+"`")
	}
	return hook.Problems
}

// Describe words the state for a person.
func (hook Hook) Describe() string {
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
