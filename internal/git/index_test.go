package git

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

type fixture struct {
	Runner
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	runner := Isolated(t.TempDir())
	runner.Options = []string{"-c", "user.name=Test", "-c", "user.email=test@example.invalid"}
	return &fixture{runner, t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.Dir, name) }

type files map[string]string

func (f *fixture) write(contents files) {
	for name, content := range contents {
		must(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
		must(f.t, os.WriteFile(f.path(name), []byte(content), 0o644))
	}
}

func (f *fixture) git(commands ...string) {
	f.t.Helper()
	for _, command := range commands {
		_, err := f.Line(strings.Fields(command)...)
		must(f.t, err)
	}
}

func (f *fixture) index() []byte {
	f.t.Helper()
	content, err := os.ReadFile(f.path(".git/index"))
	must(f.t, err)
	return content
}

func (f *fixture) digest() string {
	f.t.Helper()
	digest := IndexDigest(f.index())
	if digest == "" {
		f.t.Fatal("the index was not parsed")
	}
	return digest
}

func TestIndexDigestIgnoresHousekeeping(t *testing.T) {
	f := newFixture(t)
	f.write(files{"a": "1", "src/b\xff": "2", "src/deep/c": "3"})
	f.git("init", "add -A")
	want := f.digest()
	old := time.Unix(1e9, 0)
	must(t, os.Chtimes(f.path("a"), old, old))
	for _, command := range []string{
		"status", "commit -m one", "update-index --index-version 4", "update-index --force-untracked-cache",
		"-c index.recordEndOfIndexEntries=true -c index.recordOffsetTable=true update-index --index-version 2",
	} {
		before := f.index()
		f.git(command)
		if bytes.Equal(f.index(), before) {
			t.Errorf("git %s left the index alone, so it proves nothing", command)
		}
		equal(t, "digest after git "+command, f.digest(), want)
	}

	unhashed := f.index()
	clear(unhashed[len(unhashed)-20:])
	got := IndexDigest(unhashed)
	equal(t, "digest with index.skipHash", got, want)
}

func TestIndexDigestSeesStaging(t *testing.T) {
	f := newFixture(t)
	f.write(files{"a": "1", "empty": ""})
	f.git("init", "add a")
	f.write(files{"a": "2"})
	seen := map[string]string{f.digest(): "the start"}
	for _, command := range []string{
		"add a", "update-index --chmod=+x a", "mv a b", "add -N empty", "add empty", "update-index --skip-worktree b",
	} {
		f.git(command)
		if earlier, found := seen[f.digest()]; found {
			t.Errorf("the digest after git %s equals that after %s", command, earlier)
		}
		seen[f.digest()] = command
	}
}

func TestIndexDigestRefusesDamage(t *testing.T) {
	f := newFixture(t)
	f.write(files{"src/a": "1"})
	f.git("init", "add -A", "commit -m one")
	index := f.index()
	for i := range index {
		if IndexDigest(index[:i]) != "" {
			t.Errorf("parsed the first %d of %d bytes", i, len(index))
		}
		flipped := bytes.Clone(index)
		flipped[i] ^= 0x80
		if IndexDigest(flipped) != "" {
			t.Errorf("parsed with byte %d flipped", i)
		}
	}
}
