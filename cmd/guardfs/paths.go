package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/text"
	"guardfs/journal"
)

// workingDir also works in a folder that was just deleted, or whose mount has gone.
func workingDir() (string, error) {
	dir, err := unix.Getwd()
	if logical := os.Getenv("PWD"); err != nil && filepath.IsAbs(logical) {
		return realPath(filepath.Clean(logical)), nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell the current folder: %w; cd to the workspace, or pass -C DIR", err)
	}
	watchdog.mind(dir)
	return dir, nil
}

// realPath resolves the symlinks in as much of path as can be reached.
func realPath(path string) string {
	watchdog.mind(path)
	real, err := filepath.EvalSymlinks(path)
	if err == nil || path == "/" {
		return filepath.Join("/", real)
	}
	if target, err := os.Readlink(path); err == nil && !errors.Is(statError(path), unix.ELOOP) {
		if !filepath.IsAbs(target) {
			target = filepath.Join(realPath(filepath.Dir(path)), target)
		}
		return realPath(filepath.Clean(target))
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

func statError(path string) error {
	_, err := os.Stat(path)
	return err
}

func absoluteFrom(dir, arg string) string {
	if filepath.IsAbs(arg) {
		return filepath.Clean(arg)
	}
	return filepath.Join(dir, arg)
}

func (in *invocation) absolute(arg string) string { return absoluteFrom(in.dir, arg) }

// folder resolves an argument that names an existing folder, or one in a stale mount.
func (in *invocation) folder(arg string) (string, error) {
	dir := realPath(in.absolute(arg))
	info, err := os.Stat(dir)
	if arg == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name one that exists", text.Quote(arg))
	}
	return dir, nil
}

// inWorkspace returns an absolute path as one from the workspace root.
func (in *invocation) inWorkspace(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path+"/", in.workspace+"/")
	return strings.TrimSuffix(rest, "/"), ok
}

// paths resolves the verb's arguments.
func (in *invocation) paths(j journal.Journal) ([]string, error) {
	return in.resolvePaths(j, in.Args().Slice())
}

// resolvePaths returns paths from the workspace root. A path is taken as written if the
// journal knows it so, since a symlink may have taken a folder's place since.
func (in *invocation) resolvePaths(j journal.Journal, args []string) ([]string, error) {
	var paths []string
	for _, arg := range args {
		if arg == "" {
			return nil, errors.New("an empty argument names no path; write . for the current folder")
		}
		absolute := in.absolute(arg)
		path, inside := in.inWorkspace(absolute)
		if real, ok := in.inWorkspace(filepath.Join(realPath(filepath.Dir(absolute)), filepath.Base(absolute))); ok && (real != path || !inside) {
			if known, _ := j.History(journal.HistoryQuery{Path: path, Below: true, Limit: 1}); !inside || len(known) == 0 {
				path, inside = real, true
			}
		} else if !inside && realPath(absolute) == in.workspace {
			path, inside = "", true
		}
		if !inside {
			return nil, fmt.Errorf("%s is outside the workspace %s; use -C to name another", text.Quote(arg), text.Quote(in.workspace))
		}
		paths = append(paths, path)
	}
	return paths, nil
}
