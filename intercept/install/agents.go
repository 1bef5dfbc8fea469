package install

import adapter "guardfs/intercept/agent"

// Agents are the names of the agents that guardfs can be installed in.
var Agents = adapter.Names

// UserOnly reports whether an agent has no settings in a project.
func UserOnly(name string) bool {
	agent, known := agents[name]
	return known && agent.file.project == ""
}

// ReadsProjectOnlyAtRoot reports whether an agent passes over a project's settings when it is started in a subfolder.
func ReadsProjectOnlyAtRoot(name string) bool { return agents[name].rootOnly }

type agent struct {
	file   site
	hook   registration
	skills site
	// skillExtras are the files of the skill that this agent reads besides SKILL.md.
	skillExtras []string
	// What the person must still do: after any install, and after one in a project.
	steps, projectSteps []string
	experimental        bool
	// local is a further file of a project's settings, which guardfs does not write to.
	local string
	// rootOnly means that it reads no project's settings when it is started in a subfolder or a linked worktree.
	rootOnly bool
}

// timeoutSeconds is above the hook's own deadline, since most agents let a call through on a timeout.
const timeoutSeconds = 60

var sharedSkills = site{".agents/skills", ".agents/skills"}

var agents = map[string]agent{
	"claude": {
		file:   site{".claude/settings.json", ".claude/settings.json"},
		skills: site{".claude/skills", ".claude/skills"},
		hook: settings{
			grouped: true, matcher: "Bash|PowerShell|Monitor|Write|Edit|NotebookEdit|ExitWorktree|Skill",
			events: []event{
				{"PreToolUse", pre}, {"PostToolUse", post}, {"PostToolUseFailure", post}, {"SessionStart", start}, {"PreSkillShellCommand", pre},
				{"Stop", end}, {"StopFailure", end}, {"SubagentStop", end}, {"UserPromptSubmit", end}, {"SessionEnd", end},
			},
			handler: blockingHandler, reading: &claudeReading,
			off: []offSwitch{{"disableAllHooks", "true"}},
		},
		local: ".claude/settings.local.json", rootOnly: true,
	},
	"codex": {
		file:   site{".codex/hooks.json", ".codex/hooks.json"},
		skills: sharedSkills, skillExtras: []string{"agents/openai.yaml"},
		hook: settings{
			grouped: true, matcher: "Bash|apply_patch",
			events: []event{
				{"PreToolUse", pre}, {"PostToolUse", post}, {"SessionStart", start},
				{"Stop", end}, {"Interrupt", end}, {"SubagentStop", end}, {"UserPromptSubmit", end}, {"SessionEnd", end},
			},
			handler: blockingHandler, reading: &codexReading,
		},
		steps:        []string{"trust the guardfs hooks in Codex, under /hooks: until then it skips them without a word"},
		projectSteps: []string{"trust this folder in Codex: it reads a project's hooks only then"},
	},
	"gemini": {
		file:   site{".gemini/settings.json", ".gemini/settings.json"},
		skills: sharedSkills,
		hook: settings{
			grouped: true, matcher: "run_shell_command|write_file|replace",
			events: []event{{"BeforeTool", pre}, {"AfterTool", post}, {"SessionStart", start}, {"AfterAgent", end}, {"BeforeAgent", end}, {"SessionEnd", end}},
			handler: func(command string, _ phase) handler {
				return handler{Type: "command", Name: "guardfs", Command: command, Timeout: timeoutSeconds * 1000}
			},
			reading: &geminiReading,
			off:     []offSwitch{{"hooksConfig.enabled", "false"}, {"hooksConfig.disabled.*", "guardfs"}},
		},
		rootOnly:     true,
		projectSteps: []string{"trust this folder in Gemini CLI: it runs a project's hooks only then"},
	},
	"copilot": {
		file:   site{".github/hooks/guardfs.json", ".copilot/hooks/guardfs.json"},
		skills: sharedSkills,
		hook: settings{
			versioned: true,
			events: []event{
				{"preToolUse", pre}, {"postToolUse", post}, {"postToolUseFailure", post}, {"sessionStart", start},
				{"agentStop", end}, {"userPromptSubmitted", end}, {"sessionEnd", end},
			},
			handler: func(command string, when phase) handler {
				// Copilot's payload does not name the event.
				return handler{Type: "command", Bash: command + " " + string(when), TimeoutSec: timeoutSeconds}
			},
			reading: &copilotReading,
			off:     []offSwitch{{"disableAllHooks", "true"}},
		},
		projectSteps: []string{"trust this folder in Copilot CLI: until then it skips the hooks without a word"},
	},
	"cursor": {
		file:   site{".cursor/hooks.json", ".cursor/hooks.json"},
		skills: sharedSkills,
		hook: settings{
			versioned: true, matcher: "Shell|Write|Delete",
			events: []event{{"preToolUse", pre}, {"postToolUse", post}, {"postToolUseFailure", post}, {"sessionStart", start}, {"stop", end}, {"sessionEnd", end}},
			handler: func(command string, _ phase) handler {
				return handler{Command: command, Timeout: timeoutSeconds}
			},
		},
		projectSteps: []string{"trust this folder in Cursor: it runs a project's hooks only then"},
		experimental: true,
	},
	"opencode": {
		file:   site{".opencode/plugins/guardfs.js", ".config/opencode/plugins/guardfs.js"},
		skills: sharedSkills,
		hook:   openCodePlugin{},
	},
	"dsh": {
		file:         site{user: ".dsh/cordis.patch.yml"},
		skills:       sharedSkills,
		hook:         dshPlugin{},
		experimental: true,
	},
}

// blockingHandler has a crash, a timeout or a missing program stop the call.
func blockingHandler(command string, when phase) handler {
	h := handler{Type: "command", Command: command, Timeout: timeoutSeconds}
	switch when {
	case pre:
		h.OnFailure = "block"
	case end:
		h.Timeout = 0 // Codex warns of one over 3 seconds for some of these events
	default:
	}
	return h
}
