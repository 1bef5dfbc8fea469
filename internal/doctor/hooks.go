package doctor

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"guardfs/intercept/install"
	"guardfs/internal/agents"
	"guardfs/internal/disk"
	"guardfs/internal/text"
)

// examineHooks takes a nil fired to mean that it is not known which hooks have fired.
func examineHooks(workspace string, fired map[string]disk.Time) (found []Diagnosis) {
	for _, agent := range agents.Names() {
		found = append(found, examineHook(hookOf(agent, workspace, fired), workspace, fired != nil))
	}
	return found
}

func examineHook(hook Hook, workspace string, firingKnown bool) Diagnosis {
	d, agent := Diagnosis{Check: "hook", Subject: hook.Agent}, hook.Agent
	var quoted []string
	for _, file := range hook.Files {
		quoted = append(quoted, text.Quote(file))
		for _, program := range programsCalledBy(file, agent) {
			if _, err := exec.LookPath(program); err != nil {
				return d.is(Failed, "%s: %s calls %s, which cannot be run, so the agent may refuse every call", agent, text.Quote(file), text.Quote(program)).
					fixedBy("%s", reinstallCommand(agent, file))
			}
		}
	}
	for _, flaw := range hook.flaws {
		if !flaw.Outdated {
			return d.is(Failed, "%s: %s: %s", agent, text.Quote(flaw.File), text.Printable(flaw.Cause)).fixedBy("correct that file, and restart %s", agent)
		}
	}
	if len(hook.flaws) > 0 {
		return d.is(Warning, "%s: the hook in %s is incomplete: %s", agent, text.Quote(hook.flaws[0].File), hook.flaws[0].Cause).
			fixedBy("%s", reinstallCommand(agent, hook.flaws[0].File))
	}
	files := strings.Join(quoted, " and ")
	switch _, absent := exec.LookPath(agent); {
	case hook.Active, !hook.Installed && hook.LastFired != nil:
		return d.is(OK, "%s: %s", agent, hook.Describe())
	case hook.Installed && firingKnown:
		return d.is(Warning, "%s: installed in %s, but has not fired here yet", agent, files).
			fixedBy("restart %s in this folder, and see that it trusts the hook and has hooks switched on", agent)
	case hook.Installed:
		return d.is(OK, "%s: installed in %s; in a workspace, `guardfs status` says whether it fires", agent, files)
	case absent == nil:
		return d.is(Optional, "%s: no hook, so nothing stops a command that cannot be undone", agent).fixedBy("%s", installCommand(agent, workspace != ""))
	}
	return d.is(Skipped, "%s: no hook, and no such program on PATH", agent)
}

// reinstallCommand writes a file that registers the hook anew.
func reinstallCommand(agent, file string) string {
	return installCommand(agent, !slices.Contains(install.Registered(agent, "", os.Getenv), file))
}

func installCommand(agent string, inProject bool) string {
	if inProject || agents.Named(agent).Hooks.Project == "" {
		return "guardfs install " + agent
	}
	return "guardfs install " + agent + " --user"
}

// programsCalledBy finds the paths of guardfs in the file that registers a hook. Settings hold a command
// line, and a plugin holds the path alone, but both as JSON strings. A patch list has its plugin beside it.
func programsCalledBy(file, agent string) (programs []string) {
	settings, _ := os.ReadFile(file)
	plugin, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "guardfs-"+agent+".mjs"))
	calls := regexp.MustCompile(`(const BINARY =|"command"\s*:|"bash"\s*:)\s*("(?:[^"\\]|\\.)*")`)
	for _, call := range calls.FindAllSubmatch(append(settings, plugin...), -1) {
		var text string
		if json.Unmarshal(call[2], &text) != nil {
			continue
		}
		if call[1][0] != '"' {
			programs = append(programs, text)
			continue
		}
		// A variable gets its value from the agent, so where that leads cannot be told here.
		words, _ := shell.Fields(text, nil)
		if len(words) >= 3 && words[1] == "hook" && strings.HasPrefix(filepath.Base(words[0]), "guardfs") && !strings.Contains(text, "$") {
			programs = append(programs, words[0])
		}
	}
	return programs
}
