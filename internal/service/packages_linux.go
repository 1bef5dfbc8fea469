package service

import (
	"os"
	"path/filepath"

	"guardfs/internal/pnpm"
)

// PackageVariables returns those that a mounted project's package manager lacks, where no session sets them.
func PackageVariables(workspace string) map[string]string {
	if _, err := os.Stat(filepath.Join(workspace, "package.json")); err != nil {
		return nil
	}
	return pnpm.Variables(workspace)
}
