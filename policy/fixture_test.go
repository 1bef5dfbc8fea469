package policy_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"guardfs/policy"
)

// fixture is a real workspace under a throwaway HOME. It is also the git.Files for it.
type fixture struct {
	t             *testing.T
	root, home    string
	unreadable    string // reads of this path fail, for root too
	lstats, reads atomic.Int64
	indexReads    atomic.Int64
}

func newFixture(t *testing.T) *fixture {
	base, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	f := &fixture{t: t, root: filepath.Join(base, "workspace"), home: filepath.Join(base, "home")}
	must(t, os.Mkdir(f.root, 0o755))
	must(t, os.Mkdir(f.home, 0o755))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
			must(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", f.home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.root, name) }

func (f *fixture) Lstat(name string) (fs.FileInfo, error) {
	f.lstats.Add(1)
	return os.Lstat(f.path(name))
}

func (f *fixture) ReadFile(name string) ([]byte, error) {
	f.reads.Add(1)
	if filepath.Base(name) == "index" {
		f.indexReads.Add(1)
	}
	info, err := os.Lstat(f.path(name))
	switch {
	case err != nil:
		return nil, err
	case name == f.unreadable:
		return nil, syscall.EACCES
	case !info.Mode().IsRegular():
		return nil, syscall.EINVAL
	}
	return os.ReadFile(f.path(name))
}

// files maps names to contents. A name that ends in a slash is a folder; "../home" is HOME.
type files map[string]string

func (f *fixture) write(contents files) {
	f.t.Helper()
	for name, content := range contents {
		if strings.HasSuffix(name, "/") {
			must(f.t, os.MkdirAll(f.path(name), 0o755))
			continue
		}
		must(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
		must(f.t, os.WriteFile(f.path(name), []byte(content), 0o644))
	}
}

func (f *fixture) gitCommand(args ...string) *exec.Cmd {
	settings := []string{"-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"}
	cmd := exec.Command("git", append(settings, args...)...)
	cmd.Dir = f.root
	return cmd
}

// git runs each command, whose arguments are separated by spaces, and returns the last one's output.
func (f *fixture) git(commands ...string) (output string) {
	f.t.Helper()
	for _, command := range commands {
		out, err := f.gitCommand(strings.Fields(command)...).CombinedOutput()
		if err != nil {
			f.t.Fatalf("git %s: %v\n%s", command, err, out)
		}
		output = string(out)
	}
	return output
}

var folderNames = map[policy.Folder]string{
	policy.Ordinary: "Ordinary", policy.Repository: "Repository", policy.Listed: "Listed",
	policy.Cache: "Cache", policy.Environment: "Environment",
}

type folders map[string]policy.Folder

func (f *fixture) expect(judge func(*policy.Policy, string) policy.Folder, p *policy.Policy, want folders) {
	f.t.Helper()
	for dir, folder := range want {
		if got := judge(p, dir); got != folder {
			f.t.Errorf("%q is %s, want %s", dir, folderNames[got], folderNames[folder])
		}
	}
}

func (f *fixture) inspect(want folders) {
	f.t.Helper()
	f.expect(below(policy.Ordinary, policy.NewTrees(f.root, f)), policy.Default(), want)
}

// below judges folders whose parent is of one kind.
func below(above policy.Folder, trees *policy.Trees) func(*policy.Policy, string) policy.Folder {
	return func(p *policy.Policy, dir string) policy.Folder { return trees.Judge(p, above, dir) }
}
