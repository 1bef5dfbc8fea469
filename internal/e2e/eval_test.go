//go:build linux

package e2e

import (
	"path/filepath"
	"testing"
)

// The project's own fixtures hold with the workspace mounted. Time is left to the benchmarks.
func TestOwnFixturesAreClean(t *testing.T) {
	t.Parallel()
	fixtures, err := filepath.Abs("../../testdata/eval")
	r := newRig(t)
	r.check(err)
	// The workspace lies in the home folder, so that its neighbours are not temporary.
	r.run("git", "init", "-q", "../home/proj")
	r.dir = filepath.Join(r.base, "home", "proj")
	r.mount()
	if got := r.try("guardfs", "eval", "--budget", "0", fixtures); got.code != 0 || !matches(`holes +0 of \d{3}`, got.stdout) {
		t.Fatal(got)
	}
}
