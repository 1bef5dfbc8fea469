package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

func statError(path string) error {
	_, err := os.Stat(path)
	return err
}

func (in *invocation) absolute(arg string) string { return workspace.Absolute(in.dir, arg) }

// folder resolves an argument that names an existing folder, or one in a stale mount.
func (in *invocation) folder(arg string) (string, error) {
	dir := workspace.RealPath(in.absolute(arg))
	info, err := os.Stat(dir)
	if arg == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || err == nil && !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder; name one that exists", text.Quote(arg))
	}
	return dir, nil
}

// inWorkspace returns an absolute path as one from the workspace root.
func (in *invocation) inWorkspace(path string) (string, bool) {
	return workspace.Relative(in.workspace, path)
}

// paths resolves the verb's arguments.
func (in *invocation) paths(j journal.Records) ([]string, error) {
	return in.resolvePaths(j, in.Args().Slice())
}

// resolvePaths returns paths from the workspace root. A path is taken as written if the
// journal knows it so, since a symlink may have taken a folder's place since.
func (in *invocation) resolvePaths(j journal.Records, args []string) ([]string, error) {
	var paths []string
	for _, arg := range args {
		if arg == "" {
			return nil, errors.New("an empty argument names no path; write . for the current folder")
		}
		absolute := in.absolute(arg)
		path, inside := in.inWorkspace(absolute)
		if real, ok := in.inWorkspace(filepath.Join(workspace.RealPath(filepath.Dir(absolute)), filepath.Base(absolute))); ok && (real != path || !inside) {
			if known, _ := j.History(journal.HistoryQuery{Path: path, Below: true, Limit: 1}); !inside || len(known) == 0 {
				path, inside = real, true
			}
		} else if !inside && workspace.RealPath(absolute) == in.workspace {
			path, inside = "", true
		}
		if !inside {
			return nil, fmt.Errorf("%s is outside the workspace %s; use -C to name another", text.Quote(arg), text.Quote(in.workspace))
		}
		paths = append(paths, path)
	}
	return paths, nil
}
