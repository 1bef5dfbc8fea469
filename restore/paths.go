package restore

import (
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// gitFolder returns the .git folder that holds path, or "".
func gitFolder(path string) string {
	if at := strings.Index("/"+path, "/.git/"); at >= 0 {
		return path[:at+len(".git")]
	}
	return ""
}

// belongsToGit reports whether path is a .git or lies in one.
func belongsToGit(path string) bool { return policy.InGitFolder(path + "/") }

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return disk.Within(path, folder) })
}

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return disk.Within(path, folder) })
}
