//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestManPageHasAllOfTheHelp(t *testing.T) {
	t.Parallel()
	needProgram(t, "man")
	r := newRig(t, "MANWIDTH=4000")
	shown := r.try("sh", "-c", "guardfs manual | man --warnings -l -")
	if shown.code != 0 || shown.stderr != "" {
		t.Fatalf("man: %v", shown)
	}
	words := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "")), " ") }
	page := strings.ToLower(words(shown.stdout))
	want := []string{"EXIT STATUS 0 done 1 an error, or bad usage 2 blocked 3 a conflict", "--version", "-C DIR"}
	for _, verb := range r.verbs() {
		about, flags, _ := strings.Cut(r.guardfs(verb, "--help"), "\nFlags:\n")
		paragraphs := strings.Split(about, "\n\n")
		paragraphs[0] = strings.TrimPrefix(paragraphs[0], "guardfs "+verb+":")
		paragraphs[1] = strings.NewReplacer("Usage:", "", "[FLAG...]", "").Replace(paragraphs[1])
		want = slices.Concat(want, paragraphs, strings.Split(flags, "\n"))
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
