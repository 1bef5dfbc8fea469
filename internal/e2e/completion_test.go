//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guardfs/internal/agents"
	"guardfs/internal/text"
)

// offers returns the kind of the answer to Tab after some words, and the words offered.
func (r *rig) offers(words ...string) []string {
	r.t.Helper()
	// Through env, so that it starts in the workspace with no -C.
	got := r.try(append([]string{"env", "guardfs", "completion", "--answer", "--", "fish", "", "guardfs"}, words...)...)
	if got.code != 0 || got.stderr != "" {
		r.t.Fatalf("%q: %v", words, got)
	}
	return convert(strings.Split(strings.TrimSuffix(got.stdout, "\x00"), "\x00"), func(entry string) string {
		name, _, _ := strings.Cut(entry, "\t")
		return name
	})
}

// expectOffers takes the words of a line, with the cursor at its end.
func (r *rig) expectOffers(line string, want ...string) {
	r.t.Helper()
	if got := r.offers(strings.Split(line, " ")...); !slices.Equal(got, want) {
		r.t.Fatalf("after %q it offers %q, want %q", line, got, want)
	}
}

func TestCompletionFollowsTheVerbs(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	verbs := r.offers("")
	if listed := append(r.verbs(), "words", "help"); !slices.Equal(slices.Sorted(slices.Values(verbs)), slices.Sorted(slices.Values(listed))) {
		t.Errorf("it offers %q for the verbs %q", verbs, listed)
	}
	for _, verb := range r.verbs() {
		r.expectOffers(verb+" -", slices.Concat([]string{"words"}, flagsIn(r.guardfs(verb, "--help")), []string{"--help"})...)
	}
	r.expectOffers("--v", "words", "--version")
	r.expectOffers("help rest", "words", "restore")
	r.expectOffers("-C ", "folders")
	r.expectOffers("-C x --json nonsense ", "words")
	r.expectOffers("install --user ", append([]string{"words"}, agents.Names()...)...)
	r.expectOffers("install claude ", "words")
	r.expectOffers("shell-init ", "words", "bash", "zsh", "fish")
	r.expectOffers("audit --decision=b", "words", "--decision=block")
	r.expectOffers("restore a --to ", "folders")
	r.expectOffers("run --task ", "files")
	r.expectOffers("run -- ", "programs")
	r.expectOffers("run ls -", "files")
	r.expectOffers("rm ", "files")

	r.expectOffers("restore ", "kept")
	r.expectOffers("undo ", "words")
	if statError(r.path(".guardfs")) == nil {
		t.Error("Tab made a store")
	}
}

func TestCompletionOffersWhatIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("mkdir -p src/deep empty; touch src/a.go src/ab.go src/deep/x src.txt secret untouched ./-x; ln -s ws ../link")
	r.guardfs("run", "--", "sh", "-c", "rm -r src/a.go src/ab.go src/deep empty secret ./-x; touch new")
	r.guardfs("checkpoint", "halfway")
	r.guardfs("run", "--", "sh", "-c", "echo more > src.txt")
	r.guardfs("purge", "--yes", "secret")
	check := func() {
		t.Helper()
		for _, verb := range []string{"restore", "log", "purge"} {
			r.expectOffers(verb+" ", "kept", "./-x", "empty/", "src.txt", "src/")
		}
		r.expectOffers("restore empty --force src/", "kept", "src/a.go", "src/ab.go", "src/deep/")
		r.expectOffers("restore src/deep/", "kept", "src/deep/x")
		r.expectOffers("restore -- -", "kept", "-x")
		r.expectOffers("-C src restore ab", "kept", "ab.go")
		r.expectOffers("-C src restore ../e", "kept", "../empty/")
		r.expectOffers("-C ~/../ws restore ~/../ws/e", "kept", "~/../ws/empty/")
		r.expectOffers("restore ../link/e", "kept", "../link/empty/")
		r.expectOffers("restore "+r.path("e"), "kept", r.path("empty")+"/")
		r.expectOffers("restore ../", "kept")
		r.expectOffers("undo ", "words", "2", "1")
		r.expectOffers("restore --step=1", "words", "--step=1")
		r.expectOffers("undo --since ", "words", "halfway", "2", "1")
		r.expectOffers("checkpoint --delete ", "words", "halfway")
		r.expectOffers("log --session ", "words", "last", r.steps()[0].Session, r.steps()[1].Session)
	}
	check()

	lock, err := os.Open(r.store("lock"))
	r.check(err)
	r.check(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	r.expectOffers("restore ", "kept")
	r.check(unix.Flock(int(lock.Fd()), unix.LOCK_UN))
	r.check(lock.Close())

	r.mount()
	check()
}

// Each name is harmless if a bug lets it run: it would make a file called "ran".
var awkwardNames = []string{
	"a space", `b'single`, `c"double`, "d$(touch ran)", "e`touch ran`x", "f\nnewline", "g\x1b[31mescape", `h\backslash\`,
	"i*?[x]{a,b}", "j;touch ran&|<>#", "k!!", "l:colon=equals@at", "m\xffbyte", "nüñí", "o(touch ran)", "p%s^~",
}

func TestCompletionInAShell(t *testing.T) {
	inEachShell(t, func(t *testing.T, d dialect) {
		needProgram(t, d.name)
		r := newShellRig(t, d)
		names := append(slices.Clone(awkwardNames), "q dir/in 'it/only one", "r same $a", "r same !b", "'first", "t:u/v")
		for _, name := range names {
			r.check(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
			r.check(os.WriteFile(r.path(name), nil, 0o644))
		}
		r.guardfs("rm", "q dir", "t:u")
		r.guardfs(append([]string{"rm", "-f", "--"}, names...)...)
		r.guardfs("checkpoint", "halfway")
		r.sh("mkdir on-disk")
		// The function takes the line that is run. The scripts pass it by, and reach the program.
		load := `eval "$(guardfs completion ` + d.name + `)"; guardfs() { printf '%s\0' "$@" >"$HOME/line"; }`
		if d.name == "fish" {
			load = `guardfs completion fish | source; function guardfs; printf '%s\0' $argv >$HOME/line; end; set fish_autosuggestion_enabled 0`
		}
		s := r.shell(d, load)
		completes := func(keys string, want ...string) {
			t.Helper()
			s.send("guardfs " + keys)
			line, err := os.ReadFile(filepath.Join(r.base, "home/line"))
			if got := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00"); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q gave %q, want %q; the screen has:\n%q", keys, got, want, s.text()[max(len(s.text())-1500, 0):])
			}
		}
		completes("rest\t--dr\t--to on-\t", "restore", "--dry-run", "--to", map[bool]string{true: "on-disk", false: "on-disk/"}[d.name == "zsh"])
		completes("install cl\t", "install", "claude")
		completes("undo --since=h\t", "undo", "--since=halfway")
		completes("show 1\t", "show", "1")
		for _, opening := range []string{"", "'", `"`} {
			keys, want := "restore ", []string{"restore"}
			for _, name := range awkwardNames {
				if opening == "" || d.name == "bash" || text.Printable(name) == name {
					keys, want = keys+opening+name[:1]+"\t", append(want, name)
				}
			}
			completes(keys, want...)
		}
		completes("restore q\t\t\t", "restore", "q dir/in 'it/only one")
		completes("restore 'q\t\t\t", "restore", "q dir/in 'it/only one")
		completes("restore t:\t\t", "restore", "t:u/v")
		completes("restore \\'\t", "restore", "'first")
		// zsh counts the backslash that both names need as part of what they share.
		completes("restore r\t"+map[bool]string{true: "$", false: `\$`}[d.name == "zsh"]+"\t", "restore", "r same $a")
		completes("restore ~/../ws/a\t", "restore", r.base+"/home/../ws/a space")

		s.press("guardfs restore \t\t\t")
		s.expect("escape")
		s.press("\x03")
		if before, _, raw := strings.Cut(s.text(), "\x1b[31mescape"); raw {
			t.Errorf("a name reached the terminal as it is, after %q", before[max(len(before)-500, 0):])
		}
		if statError(r.path("ran")) == nil {
			t.Error("a name was run")
		}
	})
}
