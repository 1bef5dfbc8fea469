package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/mounts"
)

// WorkingDir also works in a folder that was just deleted, or whose mount has gone.
func WorkingDir() (string, error) {
	dir, err := unix.Getwd()
	if logical := os.Getenv("PWD"); err != nil && filepath.IsAbs(logical) {
		return RealPath(filepath.Clean(logical)), nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell the current folder: %w; cd to the workspace, or pass -C DIR", err)
	}
	mounts.Watchdog.Mind(dir)
	return dir, nil
}

// RealPath resolves the symlinks in as much of path as can be reached.
func RealPath(path string) string {
	mounts.Watchdog.Mind(path)
	real, err := filepath.EvalSymlinks(path)
	if err == nil || path == "/" {
		return filepath.Join("/", real)
	}
	if target, err := os.Readlink(path); err == nil && !errors.Is(unix.Stat(path, new(unix.Stat_t)), unix.ELOOP) {
		if !filepath.IsAbs(target) {
			target = filepath.Join(RealPath(filepath.Dir(path)), target)
		}
		return RealPath(filepath.Clean(target))
	}
	return filepath.Join(RealPath(filepath.Dir(path)), filepath.Base(path))
}

// Absolute returns the path that an argument names from dir.
func Absolute(dir, arg string) string {
	if filepath.IsAbs(arg) {
		return filepath.Clean(arg)
	}
	return filepath.Join(dir, arg)
}

// Relative returns an absolute path as one from a workspace's root, and reports whether it lies there.
func Relative(root, path string) (string, bool) {
	rest, ok := strings.CutPrefix(path+"/", root+"/")
	return strings.TrimSuffix(rest, "/"), ok
}
