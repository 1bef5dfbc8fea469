package install

import (
	"strings"

	"guardfs/intercept/install/internal/jsonedit"
	"guardfs/internal/agents"
)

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
		handler: blockingHandler,
		schema: &schema{
			takes: []jsonedit.Deviation{jsonedit.ByteOrderMark, jsonedit.NotUTF8},
			// Claude Code checks every setting that it knows. These are the ones that people commonly write.
			values: map[string]demand{
				"model": aString, "outputStyle": aString, "apiKeyHelper": aString, "cleanupPeriodDays": aNumber,
				"env": anObject, "statusLine": anObject, "enabledPlugins": anObject, "sandbox": anObject, "permissions": anObject,
				"permissions.allow": aList, "permissions.deny": aList, "permissions.additionalDirectories": aList,
				"includeCoAuthoredBy": aSwitch, "alwaysThinkingEnabled": aSwitch, "disableAllHooks": aSwitch,
			},
			events: []string{"PreToolUse", "PermissionRequest"},
			inEvent: map[string]demand{
				"*.matcher": aString, "*.hooks": {words: "a list", needed: true}, "*.hooks.*.timeout": aNumber,
				"*.hooks.*.type": {"a type of hook, such as \"command\",", `"(command|prompt|agent|http|mcp_tool)"`, true},
			},
		},
		off: []offSwitch{{"disableAllHooks", "true"}},
	},
	"codex": settings{
		grouped: true, matcher: "Bash|apply_patch",
		handler: blockingHandler,
		schema: &schema{
			names: []string{"hooks", "description"},
			events: strings.Fields(`PreToolUse PermissionRequest PostToolUse PreCompact PostCompact SessionStart SessionEnd
		UserPromptSubmit SubagentStart SubagentStop Stop Interrupt`),
			inEvent: map[string]demand{
				"*.matcher": {words: "a string or null"}, "*.hooks": aList, "*.hooks.*.timeout": {words: "a whole number", form: `\d+|null`},
				"*.hooks.*.type": {"a type of hook, such as \"command\",", `"(command|prompt|agent|mcp_tool)"`, true},
			},
			once: true,
		},
	},
	"gemini": settings{
		grouped: true, matcher: "run_shell_command|write_file|replace",
		handler: func(command string, _ agents.Phase) handler {
			return handler{Type: "command", Name: "guardfs", Command: command, Timeout: timeoutSeconds * 1000}
		},
		schema: &schema{takes: []jsonedit.Deviation{jsonedit.Comment, jsonedit.NotUTF8}},
		off:    []offSwitch{{"hooksConfig.enabled", "false"}, {"hooksConfig.disabled.*", "guardfs"}},
	},
	"copilot": settings{
		versioned: true,
		handler: func(command string, when agents.Phase) handler {
			// Copilot's payload does not name the event.
			return handler{Type: "command", Bash: command + " " + string(when), TimeoutSec: timeoutSeconds}
		},
		schema: &schema{
			takes:  []jsonedit.Deviation{jsonedit.NotUTF8},
			values: map[string]demand{"version": {words: "the number 1", form: "1"}},
		},
		off: []offSwitch{{"disableAllHooks", "true"}},
	},
	"cursor": settings{
		versioned: true, matcher: "Shell|Write|Delete",
		handler: func(command string, _ agents.Phase) handler {
			return handler{Command: command, Timeout: timeoutSeconds}
		},
	},
	"opencode": openCodePlugin{},
	"dsh":      dshPlugin{},
}

// blockingHandler has a crash, a timeout or a missing program stop the call.
func blockingHandler(command string, when agents.Phase) handler {
	h := handler{Type: "command", Command: command, Timeout: timeoutSeconds}
	switch when {
	case agents.Pre:
		h.OnFailure = "block"
	case agents.End:
		h.Timeout = 0 // Codex warns of one over 3 seconds for some of these events
	default:
	}
	return h
}
