//go:build linux

package confine

import (
	"os"
	"path/filepath"
	"strings"
)

// locate expands the first choice that comes to an absolute path, or returns "". A choice may start
// with a variable, and is passed over if that is unset.
func locate(choices ...string) string {
	for _, choice := range choices {
		root, rest, _ := strings.Cut(choice, "/")
		if variable, ok := strings.CutPrefix(root, "$"); !ok {
			return choice
		} else if root = os.Getenv(variable); variable == "GOPATH" {
			root, _, _ = strings.Cut(root, ":") // a list, of which Go writes to the first
		}
		if filepath.IsAbs(root) {
			return filepath.Join(root, rest)
		}
	}
	return ""
}

// resolve removes the symlinks from as much of an absolute path as exists.
func resolve(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
