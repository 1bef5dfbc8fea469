package workspace

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore"
)

// A LogRequest asks for the steps, or for the versions of a path or pattern that was typed in Dir.
type LogRequest struct {
	Dir string
	// Args has that one argument, if there is one.
	Args    []string
	Session string
	Deleted bool
	Limit   int
}

// A Log is ready to be read while its workspace is open.
type Log struct {
	*restore.Log
	// Arg is the argument as it was typed, or "" for none. AsPath is what it names if it is no pattern.
	Arg, AsPath string
}

// Log works out what a request names.
func (w *Workspace) Log(ctx context.Context, request LogRequest) (log Log, err error) {
	log.Log = &restore.Log{Deleted: request.Deleted, Limit: request.Limit}
	if request.Session != "" {
		if log.Session, err = restore.FindSession(w, request.Session); err != nil {
			return log, err
		}
	}
	paths, err := w.Resolve(request.Dir, request.Args)
	if len(paths) > 0 {
		log.Arg, log.AsPath = request.Args[0], paths[0]
		log.Query, err = w.pathOrPattern(ctx, request, paths[0])
	}
	return log, err
}

// pathOrPattern reads the argument as a path if the journal knows one like it, and otherwise as a pattern.
func (w *Workspace) pathOrPattern(ctx context.Context, request LogRequest, path string) (journal.HistoryQuery, error) {
	arg, literal := request.Args[0], journal.HistoryQuery{Path: path}
	anchored := filepath.IsAbs(arg) || arg == "." || arg == ".." || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
	if journal.IsPattern(arg) {
		if known, err := restore.OnRecord(ctx, w, path); known || err != nil {
			return literal, err
		}
	} else if anchored || !request.Deleted { // who looks for a deleted file may well have its name, and not its folder
		return literal, nil
	} else if version, err := restore.NewestVersion(ctx, w, literal); version != nil {
		return literal, err
	}
	if !anchored {
		return journal.HistoryQuery{Pattern: arg}, nil
	}
	base, rest := doublestar.SplitPattern(arg)
	folder, inside := Relative(w.Path, RealPath(disk.Absolute(request.Dir, base)))
	if !inside {
		return literal, nil
	}
	return journal.HistoryQuery{Path: folder, Pattern: "/" + rest}, nil
}
