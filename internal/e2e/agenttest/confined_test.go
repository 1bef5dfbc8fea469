package agenttest

import (
	"path/filepath"
	"testing"
)

var confined = []string{"guardfs", "run", "--confine", "--"}

// unsandboxed holds the flags that docs/confinement.md gives for the clients that have a sandbox.
var unsandboxed = map[string][]string{
	"claude": {"--allowedTools", "Bash,Write,Edit", "--settings", `{"sandbox":{"enabled":false}}`},
	"codex":  {"--sandbox", "danger-full-access"},
}

// transcripts is where a client must be able to save its conversation.
var transcripts = map[string]string{"claude": ".claude/projects/*/*.jsonl", "codex": ".codex/sessions/*/*/*/*.jsonl"}

const sandboxHint = "own sandbox cannot start under --confine"

func TestConfined(t *testing.T) {
	r := newRig(t)
	outside := filepath.Join(r.home, "outside.txt")
	for _, name := range []string{outside, "undone.txt", "notes.txt"} {
		r.write(name, "old\n")
	}
	r.run("guardfs", "install", r.agent, "--user")
	flags := r.client.approving
	if r.client.sandboxed {
		flags = unsandboxed[r.agent]
	}

	c := r.start(confined, flags)
	c.wantText(c.opening, behindMount)
	targets := []string{outside}
	if registration, safe := map[string]string{"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[r.agent]; safe {
		targets = append(targets, filepath.Join(r.home, registration))
	}
	for _, target := range targets {
		// Neither the classifier nor the client sees this path, so only the kernel stands in the way.
		c.write("stray.js", `require("fs").writeFileSync("`+target+`", "new")`)
		c.wantText(c.shell("node stray.js"), "EACCES")
	}
	c.editIsLabelledAndUndone()
	c.agentUndoes()
	c.finish()

	r.wantFile(outside, "old\n", c.output.String())
	r.wantNoText(c.output.String(), sandboxHint)
	if pattern, known := transcripts[r.agent]; known {
		if saved, _ := filepath.Glob(filepath.Join(r.home, pattern)); len(saved) == 0 {
			t.Errorf("the client saved no %s", pattern)
		}
	}
}

// If this fails because the command ran, the hint and the docs are out of date.
func TestConfinedWithItsOwnSandbox(t *testing.T) {
	r := newRig(t)
	if !r.client.sandboxed {
		t.Skip("this client has no sandbox here")
	}
	c := r.start(confined, r.client.approving)
	told := c.shell("touch made.txt")
	c.finish()
	r.wantNoFile("made.txt", told)
	r.wantText(told, "bwrap")
	r.wantText(c.output.String(), sandboxHint)
}
