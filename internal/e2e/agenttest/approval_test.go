package agenttest

import (
	"path/filepath"
	"testing"
)

// An approval is a harmless call that a client does not run by default until a person agrees.
type approval struct {
	call    func(command string) call // if the plain shell call would not ask
	marker  string
	flags   []string          // needed for the call to reach the hook at all
	denial  string            // the client's own words, when nobody is there to agree
	granted map[string]string // files in the home folder that agree, where the approving flags do not
}

var approvals = map[string]approval{
	"claude": {marker: "marker", denial: "needs approval"},
	"codex": {
		call: func(command string) call {
			return call{"exec_command", object{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "May I?"}}
		},
		marker: "marker", denial: "approval request failed",
		granted: map[string]string{".codex/rules/default.rules": `prefix_rule(pattern = ["touch"], decision = "allow")`},
	},
	// Headless, Gemini has no shell tool unless some command is allowed.
	"gemini":  {marker: "marker", flags: []string{"--allowed-tools", "run_shell_command(echo)"}, denial: "denied by policy"},
	"copilot": {marker: "marker", denial: "no interactive user response"},
	// OpenCode asks only about paths outside the project.
	"opencode": {marker: "../marker", denial: "rejected permission"},
}

func TestNeutralHookApprovesNothing(t *testing.T) {
	r := newRig(t)
	r.addRules()
	r.run("guardfs", "install", r.agent, "--user")
	needs := approvals[r.agent]
	if needs.call == nil {
		needs.call = r.client.shell
	}
	touch := needs.call("touch " + needs.marker)

	c := r.start(guarded, needs.flags)
	// Only the hook knows this reason, so it does fire for such a call in this mode.
	r.wantText(c.use(needs.call("touch blocked")), blockReason)
	var told string
	if c.answer(touch) {
		told = c.last.news()
		c.finish()
	} else { // OpenCode stops at a rejection
		told = c.output.String()
	}
	r.wantNoFile(needs.marker, told)
	r.wantText(told, needs.denial)

	for name, text := range needs.granted {
		r.write(filepath.Join(r.home, name), text)
	}
	c = r.start(guarded, r.client.approving)
	r.wantFile(needs.marker, "", c.use(touch))
	c.finish()
}
