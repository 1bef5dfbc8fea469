// Package agents knows where coding agents keep their files.
package agents

import (
	"path"
	"slices"
	"strings"
)

// An agent's paths are written as they lie in the home folder when no variable moves them.
type agent struct {
	// moves has, for each variable, the folders that it stands for. "" is the home folder itself.
	moves map[string][]string
	// hooks are the files that register or silence a hook, and notes the folders of its plans and memories.
	hooks, notes string
}

var known = map[string]agent{
	"claude": {
		moves: map[string][]string{"CLAUDE_CONFIG_DIR": {".claude/"}},
		hooks: ".claude/settings.json .claude/settings.local.json",
		notes: ".claude/plans .claude/projects .claude/todos .claude/agent-memory",
	},
	"codex":  {moves: map[string][]string{"CODEX_HOME": {".codex/"}}, hooks: ".codex/hooks.json", notes: ".codex/memories"},
	"gemini": {moves: map[string][]string{"GEMINI_CLI_HOME": {""}}, hooks: ".gemini/settings.json", notes: ".gemini/tmp"},
	"copilot": {
		moves: map[string][]string{"COPILOT_HOME": {".copilot/", ".agents/"}},
		hooks: ".copilot/hooks/guardfs.json .github/hooks/guardfs.json", notes: ".copilot/session-state",
	},
	"cursor": {hooks: ".cursor/hooks.json", notes: ".cursor/plans"},
	"opencode": {
		moves: map[string][]string{"XDG_CONFIG_HOME": {".config/"}, "XDG_DATA_HOME": {".local/share/"}},
		hooks: ".config/opencode/plugins/guardfs.js .opencode/plugins/guardfs.js", notes: ".local/share/opencode/plans",
	},
	"dsh": {moves: map[string][]string{"DSH_HOME": {".dsh/"}}, hooks: ".dsh/cordis.patch.yml .dsh/guardfs-dsh.mjs"},
}

// Locate returns the variable in whose folder an agent looks for a path of the home folder, and the path below that.
func Locate(name, inHome string, getenv func(string) string) (variable, below string) {
	for variable, folders := range known[name].moves {
		for _, folder := range folders {
			if below, moved := strings.CutPrefix(inHome, folder); moved && getenv(variable) != "" {
				return variable, below
			}
		}
	}
	return "HOME", inHome
}

// HookFiles returns the files that may register or silence a hook, for the user and in a workspace, unless that is "".
func HookFiles(workspace string, getenv func(string) string) (files []string) {
	for name, agent := range known {
		for file := range strings.FieldsSeq(agent.hooks) {
			if files = append(files, places(name, file, getenv)...); workspace != "" {
				files = append(files, path.Join(workspace, file))
			}
		}
	}
	return files
}

// NoteFolders returns the folders in which agents keep their plans and memories.
func NoteFolders(getenv func(string) string) (folders []string) {
	for name, agent := range known {
		for folder := range strings.FieldsSeq(agent.notes) {
			folders = append(folders, places(name, folder, getenv)...)
		}
	}
	return folders
}

// places includes the usual one, which holds again for an agent that is started without the variable.
func places(name, inHome string, getenv func(string) string) []string {
	variable, below := Locate(name, inHome, getenv)
	both := slices.Compact([]string{path.Join(getenv("HOME"), inHome), path.Join(getenv(variable), below)})
	return slices.DeleteFunc(both, func(place string) bool { return !path.IsAbs(place) })
}
