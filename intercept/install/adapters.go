package install

// timeoutSeconds is above the hook's own deadline, since most agents let a call through on a timeout.
const timeoutSeconds = 60

// An adapter makes an agent call guardfs.
type adapter interface {
	add(j *job, binary string) error
	remove(j *job) error
	present(j *job) bool
	// flaw is asked only of one that is present.
	flaw(j *job) Flaw
}

// adapters has one for each row of the table of agents.
var adapters = map[string]adapter{
	"claude": settings{
		grouped: true, matcher: "Bash|PowerShell|Monitor|Write|Edit|NotebookEdit|ExitWorktree|Skill",
		events: []event{
			{"PreToolUse", pre}, {"PostToolUse", post}, {"PostToolUseFailure", post}, {"SessionStart", start}, {"PreSkillShellCommand", pre},
			{"Stop", end}, {"StopFailure", end}, {"SubagentStop", end}, {"UserPromptSubmit", end}, {"SessionEnd", end},
		},
		handler: blockingHandler, schema: &claudeSchema,
		off: []offSwitch{{"disableAllHooks", "true"}},
	},
	"codex": settings{
		grouped: true, matcher: "Bash|apply_patch",
		events: []event{
			{"PreToolUse", pre}, {"PostToolUse", post}, {"SessionStart", start},
			{"Stop", end}, {"Interrupt", end}, {"SubagentStop", end}, {"UserPromptSubmit", end}, {"SessionEnd", end},
		},
		handler: blockingHandler, schema: &codexSchema,
	},
	"gemini": settings{
		grouped: true, matcher: "run_shell_command|write_file|replace",
		events: []event{{"BeforeTool", pre}, {"AfterTool", post}, {"SessionStart", start}, {"AfterAgent", end}, {"BeforeAgent", end}, {"SessionEnd", end}},
		handler: func(command string, _ phase) handler {
			return handler{Type: "command", Name: "guardfs", Command: command, Timeout: timeoutSeconds * 1000}
		},
		schema: &geminiSchema,
		off:    []offSwitch{{"hooksConfig.enabled", "false"}, {"hooksConfig.disabled.*", "guardfs"}},
	},
	"copilot": settings{
		versioned: true,
		events: []event{
			{"preToolUse", pre}, {"postToolUse", post}, {"postToolUseFailure", post}, {"sessionStart", start},
			{"agentStop", end}, {"userPromptSubmitted", end}, {"sessionEnd", end},
		},
		handler: func(command string, when phase) handler {
			// Copilot's payload does not name the event.
			return handler{Type: "command", Bash: command + " " + string(when), TimeoutSec: timeoutSeconds}
		},
		schema: &copilotSchema,
		off:    []offSwitch{{"disableAllHooks", "true"}},
	},
	"cursor": settings{
		versioned: true, matcher: "Shell|Write|Delete",
		events: []event{{"preToolUse", pre}, {"postToolUse", post}, {"postToolUseFailure", post}, {"sessionStart", start}, {"stop", end}, {"sessionEnd", end}},
		handler: func(command string, _ phase) handler {
			return handler{Command: command, Timeout: timeoutSeconds}
		},
	},
	"opencode": openCodePlugin{},
	"dsh":      dshPlugin{},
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
