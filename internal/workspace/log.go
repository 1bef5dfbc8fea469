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

// A Log is ready to be read while its workspace is open.
type Log struct {
	*restore.Log
	// Arg is the argument as it was typed, or "" for none. AsPath is what it names if it is no pattern.
	Arg, AsPath string
}

// Log narrows a listing to a session, if one is named, and to the path or pattern that was typed in dir, if args has one.
func (w *Workspace) Log(ctx context.Context, listing *restore.Log, session, dir string, args []string) (log Log, err error) {
	if log.Log = listing; session != "" {
		if log.Session, err = restore.FindSession(w, session); err != nil {
			return log, err
		}
	}
	paths, err := w.Resolve(dir, args)
	if len(paths) > 0 {
		log.Arg, log.AsPath = args[0], paths[0]
		log.Query, err = w.pathOrPattern(ctx, log, dir)
	}
	return log, err
}

// pathOrPattern reads the argument as a path if the journal knows one like it, and otherwise as a pattern.
func (w *Workspace) pathOrPattern(ctx context.Context, log Log, dir string) (journal.HistoryQuery, error) {
	arg, literal := log.Arg, journal.HistoryQuery{Path: log.AsPath}
	anchored := filepath.IsAbs(arg) || arg == "." || arg == ".." || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
	if journal.IsPattern(arg) {
		if known, err := restore.OnRecord(ctx, w, log.AsPath); known || err != nil {
			return literal, err
		}
	} else if anchored || !log.Deleted { // who looks for a deleted file may well have its name, and not its folder
		return literal, nil
	} else if version, err := restore.NewestVersion(ctx, w, literal); version != nil {
		return literal, err
	}
	if !anchored {
		return journal.HistoryQuery{Pattern: arg}, nil
	}
	base, rest := doublestar.SplitPattern(arg)
	folder, inside := Relative(w.Path, RealPath(disk.Absolute(dir, base)))
	if !inside {
		return literal, nil
	}
	return journal.HistoryQuery{Path: folder, Pattern: "/" + rest}, nil
}
