package text

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestQuotedNamesPasteAtAPrompt(t *testing.T) {
	names := []string{"", "plain", "a b", "a!b", "it's!b", "^a", "a}", "=ls", "~", "*", "a\u202eb", "\x1b[2J", "\xff1", "a\\\n'"}
	for _, shell := range [][]string{{"bash", "--norc", "--noediting", "-i"}, {"zsh", "-f", "-i", "-o", "extendedglob", "+o", "zle"}} {
		t.Run(shell[0], func(t *testing.T) {
			if _, err := exec.LookPath(shell[0]); err != nil && os.Getenv("CI") == "" {
				t.Skip(err)
			}
			var typed strings.Builder
			for _, name := range names {
				if quoted := Quote(name); Printable(quoted) != quoted {
					t.Errorf("%q would act on a terminal", quoted)
				}
				fmt.Fprintf(&typed, "printf '%%s/' %s >>pasted\n", Quote(name))
			}
			cmd := exec.Command(shell[0], shell[1:]...)
			cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader(typed.String())
			cmd.Env = []string{"LC_ALL=C", "HOME=" + cmd.Dir}
			cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true} // or it would take the terminal of whoever runs the tests
			said, _ := cmd.CombinedOutput()
			got, _ := os.ReadFile(filepath.Join(cmd.Dir, "pasted"))
			if want := strings.Join(names, "/") + "/"; string(got) != want {
				t.Errorf("got %q, want %q\n%s", got, want, said)
			}
		})
	}
}

func TestCutToCountsColumns(t *testing.T) {
	for whole, want := range map[string]string{
		"abcdefgh": "abcdefgh", "abcdefghi": "abcde...", "日本語だ": "日本語だ", "日本語です": "日本...",
		strings.Repeat("e\u0301", 8): strings.Repeat("e\u0301", 8), strings.Repeat("e\u0301", 9): strings.Repeat("e\u0301", 5) + "...",
	} {
		if got := CutTo(whole, 8); got != want {
			t.Errorf("%q is cut to %q, want %q", whole, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	names := []string{"log", "redo", "restore", "status", "undo"}
	for word, want := range map[string]string{"re": "redo restore", "lgo": "log", "STAUTS": "status", "restroe": "restore", "r": "", "make": ""} {
		if got := strings.Join(Nearest(word, names), " "); got != want {
			t.Errorf("%s gives %q, want %q", word, got, want)
		}
	}
}
