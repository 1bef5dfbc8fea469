//go:build linux

package pnpm

import (
	"os"
	"path/filepath"
	"regexp"
)

var (
	pnpmLinker   = regexp.MustCompile(`(?m)^["']?nodeLinker["']?\s*:\s*["']?pnpm\b`)
	globalFolder = regexp.MustCompile(`(?m)^["']?globalFolder["']?\s*:`)
)

// yarnVariables are for a project that has Yarn lay packages out as pnpm does. Yarn then links each
// file from its global folder, and fails if it cannot, so that folder must be inside the mount.
func yarnVariables(workspace string) map[string]string {
	settings := filepath.Join(workspace, ".yarnrc.yml")
	if os.Getenv("YARN_GLOBAL_FOLDER") != "" || !fileHas(settings, pnpmLinker) || fileHas(settings, globalFolder) {
		return nil
	}
	return map[string]string{"YARN_GLOBAL_FOLDER": filepath.Join(workspace, "node_modules/.cache/yarn")}
}
