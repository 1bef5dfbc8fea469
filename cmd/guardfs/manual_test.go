//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestManPageHasAllOfTheHelp(t *testing.T) {
	t.Parallel()
	needProgram(t, "man")
	shown := newRig(t, "MANWIDTH=4000").try("sh", "-c", "guardfs manual | man --warnings -l -")
	if shown.code != 0 || shown.stderr != "" {
		t.Fatalf("man: %v", shown)
	}
	words := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "")), " ") }
	page := strings.ToLower(words(shown.stdout))
	want := []string{"EXIT STATUS 0 done 1 an error, or bad usage 2 blocked 3 a conflict", "--version", "-C DIR"}
	for _, verb := range verbsFor(nil) {
		if verb.Hidden {
			continue
		}
		want = append(want, "guardfs "+verb.Name+" "+verb.ArgsUsage+" "+verb.Usage+". "+verb.Description)
		for _, flag := range verb.VisibleFlags() {
			want = append(want, dashed(flag.Names()[0]), usageOf(flag))
		}
	}
	for _, text := range want {
		if !strings.Contains(page, strings.ToLower(words(text))) {
			t.Errorf("the page lacks %q", text)
		}
	}
	if strings.Contains(page, "--daemon") {
		t.Error("the page shows a hidden flag")
	}
}

func TestRoffKeepsTextFromBeingARequest(t *testing.T) {
	if got, want := roff(".git\n.so x\n'a \\n"), "\\&.git\n\\&.so x\n\\(aqa \\en"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
