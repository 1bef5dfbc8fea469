//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// TestInstalledPlugins has the OpenCode and DSH plugins, under Node and a mocked agent, call the real hook.
func TestInstalledPlugins(t *testing.T) {
	needProgram(t, "node")
	t.Parallel()
	r := newRig(t)
	for _, agent := range []string{"opencode", "dsh"} {
		r.guardfs("install", agent)
		r.check(os.WriteFile(r.path(agent+".csv"), []byte("results\n"), 0o644))
		r.check(os.WriteFile(r.path("tidy-"+agent), []byte("#!/bin/sh\nrm "+agent+".csv\n"), 0o755))
	}
	cases, err := filepath.Abs("../../intercept/install/testdata/real.test.mjs")
	r.check(err)
	r.guardfs("run", "--", "node", cases)
}
