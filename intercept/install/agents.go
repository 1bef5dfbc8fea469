package install

import adapter "guardfs/intercept/agent"

// Agents are the names of the agents that guardfs can be installed in.
var Agents = adapter.Names

// UserOnly reports whether an agent has no settings in a project.
func UserOnly(name string) bool {
	agent, known := agents[name]
	return known && agent.file.project == ""
}

type agent struct {
	file   site
	hook   registration
	skills site
	// skillExtras are the files of the skill that this agent reads besides SKILL.md.
	skillExtras []string
	// What the person must still do: after any install, and after one in a project.
	steps, projectSteps []string
	experimental        bool
}

// timeoutSeconds is above the hook's own deadline, since most agents let a call through on a timeout.
const timeoutSeconds = 60

var (
	claudeFolder = userFolder{"CLAUDE_CONFIG_DIR", ".claude"}
	sharedSkills = site{project: ".agents/skills", user: ".agents/skills"}
)

var agents = map[string]agent{
	"claude": {
		file:   site{".claude/settings.json", claudeFolder, "settings.json"},
		skills: site{".claude/skills", claudeFolder, "skills"},
		hook: settings{
			grouped: true, matcher: "Bash|PowerShell|Monitor|Write|Edit|NotebookEdit",
			events:  []event{{"PreToolUse", pre}, {"PostToolUse", post}, {"PostToolUseFailure", post}, {"SessionStart", start}},
			handler: blockingHandler,
			off:     &offSwitch{[]any{"disableAllHooks"}, "true"},
		},
	},
	"codex": {
		file:   site{".codex/hooks.json", userFolder{"CODEX_HOME", ".codex"}, "hooks.json"},
		skills: sharedSkills, skillExtras: []string{"agents/openai.yaml"},
		hook: settings{
			grouped: true, matcher: "Bash|apply_patch",
			events:  []event{{"PreToolUse", pre}, {"PostToolUse", post}, {"SessionStart", start}},
			handler: blockingHandler,
		},
		steps:        []string{"trust the guardfs hooks in Codex, under /hooks: until then it skips them without a word"},
		projectSteps: []string{"trust this folder in Codex: it reads a project's hooks only then"},
	},
	"gemini": {
		file:   site{project: ".gemini/settings.json", user: ".gemini/settings.json"},
		skills: sharedSkills,
		hook: settings{
			grouped: true, matcher: "run_shell_command|write_file|replace",
			events: []event{{"BeforeTool", pre}, {"AfterTool", post}, {"SessionStart", start}},
			handler: func(command string, _ phase) handler {
				return handler{Type: "command", Name: "guardfs", Command: command, Timeout: timeoutSeconds * 1000}
			},
			off: &offSwitch{[]any{"hooksConfig", "enabled"}, "false"},
		},
		projectSteps: []string{"trust this folder in Gemini CLI: it runs a project's hooks only then"},
	},
	"copilot": {
		file:   site{".github/hooks/guardfs.json", userFolder{"COPILOT_HOME", ".copilot"}, "hooks/guardfs.json"},
		skills: sharedSkills,
		hook: settings{
			versioned: true,
			events:    []event{{"preToolUse", pre}, {"postToolUse", post}, {"sessionStart", start}},
			handler: func(command string, when phase) handler {
				// Copilot's payload does not name the event.
				return handler{Type: "command", Bash: command + " " + string(when), TimeoutSec: timeoutSeconds}
			},
		},
		projectSteps: []string{"trust this folder in Copilot CLI: until then it skips the hooks without a word"},
	},
	"cursor": {
		file:   site{project: ".cursor/hooks.json", user: ".cursor/hooks.json"},
		skills: sharedSkills,
		hook: settings{
			versioned: true, matcher: "Shell|Write|Delete",
			events: []event{{"preToolUse", pre}, {"postToolUse", post}, {"postToolUseFailure", post}, {"sessionStart", start}},
			handler: func(command string, _ phase) handler {
				return handler{Command: command, Timeout: timeoutSeconds}
			},
		},
		projectSteps: []string{"trust this folder in Cursor: it runs a project's hooks only then"},
		experimental: true,
	},
	"opencode": {
		file:   site{".opencode/plugins/guardfs.js", userFolder{"XDG_CONFIG_HOME", ".config"}, "opencode/plugins/guardfs.js"},
		skills: sharedSkills,
		hook:   openCodePlugin{},
	},
	"dsh": {
		file:         site{folder: userFolder{"DSH_HOME", ".dsh"}, user: "cordis.patch.yml"},
		skills:       sharedSkills,
		hook:         dshPlugin{},
		experimental: true,
	},
}

// blockingHandler has a crash, a timeout or a missing program stop the call.
func blockingHandler(command string, when phase) handler {
	h := handler{Type: "command", Command: command, Timeout: timeoutSeconds}
	if when == pre {
		h.OnFailure = "block"
	}
	return h
}
