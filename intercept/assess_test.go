package intercept

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"guardfs/policy"
)

func TestTargetsCoverEachRepositoryThatIsNamed(t *testing.T) {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	workspace, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	command := ""
	for _, name := range []string{"a", "b"} {
		git := func(args ...string) {
			cmd := exec.Command("git", args...)
			cmd.Dir = workspace
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("git %v: %v: %s", args, err, output)
			}
		}
		git("init", name)
		if err := os.WriteFile(filepath.Join(workspace, name, "work"), []byte("uncommitted"), 0o644); err != nil {
			t.Fatal(err)
		}
		git("-C", name, "add", "work")
		command += "git --git-dir=" + name + "/.git --work-tree=" + name + " reset --hard\n"
	}
	checker, err := New(Environment{Workspace: workspace})
	if err != nil {
		t.Fatal(err)
	}
	targets, err := checker.Assess(Request{Dir: workspace, Command: command}).Targets()
	for _, want := range []string{"a/work", "b/work"} {
		if !slices.ContainsFunc(targets, func(target policy.Target) bool { return target.Path == want }) {
			t.Errorf("%s is not among %v (%v)", want, targets, err)
		}
	}
}
