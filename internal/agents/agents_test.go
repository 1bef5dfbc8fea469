package agents

import (
	"slices"
	"strings"
	"testing"
)

func TestPlaces(t *testing.T) {
	environment := map[string]string{"HOME": "/h", "CLAUDE_CONFIG_DIR": "/c", "GEMINI_CLI_HOME": "/g", "CODEX_HOME": "relative"}
	for name, want := range map[string][]string{
		"claude": {"/c", "/h/.claude"}, "gemini": {"/g/.gemini", "/h/.gemini"}, "codex": {"/h/.codex"}, "copilot": {"/h/.copilot"},
	} {
		agent := Named(name)
		if got := agent.Places(agent.State.Root, func(variable string) string { return environment[variable] }); !slices.Equal(got, want) {
			t.Errorf("%s is at %q, want %q", name, got, want)
		}
	}
}

// Any agent's name for an event or a tool is understood from all of them, so the first row would hide the other.
func TestNoNameHasTwoMeanings(t *testing.T) {
	for _, a := range table {
		for _, e := range slices.Concat(a.Events, a.otherEvents) {
			if got := PhaseOf(strings.ToUpper(e.Name)); got != e.When {
				t.Errorf("the event %s of %s is taken for %s", e.Name, a.Name, got)
			}
		}
		for kind, names := range a.tools {
			for name := range strings.FieldsSeq(names) {
				if got := ToolNamed(strings.ToUpper(name)); got != Tool(kind) {
					t.Errorf("the tool %s of %s is of kind %d, want %d", name, a.Name, got, kind)
				}
			}
		}
	}
}

func TestHelpers(t *testing.T) {
	for command, want := range map[string]bool{
		"codex-linux-sandbox": true, "codex --codex-run-as-apply-patch": true, "codex exec": false, "codex": false, "claude -p": false,
	} {
		if args := strings.Fields(command); IsHelper(args[0], args[1:]) != want {
			t.Errorf("%q is a helper: %t", command, !want)
		}
	}
	if !MayBeSandbox("codex-linux-san") || MayBeSandbox("claude") {
		t.Error("only Codex is its own sandbox")
	}
}

func TestPlaceholders(t *testing.T) {
	for path, want := range map[string]bool{
		".claude/": true, "a/.claude/.cc-writes/": true, ".git/hooks/": true, ".git/config.worktree": true,
		".claude": false, "my.claude/": false, ".git/": false, ".git/config": false,
	} {
		name, isDir := strings.CutSuffix(path, "/")
		if Named("claude").MakesPlaceholder(name, isDir) != want {
			t.Errorf("%s is a placeholder: %t", path, !want)
		}
		if Named("mkdir").MakesPlaceholder(name, isDir) {
			t.Errorf("%s is a placeholder whoever makes it", path)
		}
	}
}
