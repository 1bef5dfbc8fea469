package restore

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// A NothingKeptError means that a path has no version to restore.
type NothingKeptError struct {
	Path string
	Step journal.StepID // if one was asked for
	// MovedBy is the change that moved the path away, if that is what became of it.
	MovedBy *journal.Change
	// Stands is as in [MovedError].
	Stands bool
	// Regenerable is the tree that it lay in, if that is why.
	Regenerable string
	Similar     []string
	// Matches are the newest few paths with versions that Path matches as a pattern.
	Matches []string
	// MayHaveExpired means that some steps are PURGED, and what they took is no longer known.
	MayHaveExpired bool
}

func (e *NothingKeptError) Error() string { return fmt.Sprintf("nothing is kept for %q", e.Path) }

// NothingKept returns the error for a path with no version, in one step or with 0 in any: a [NothingKeptError], unless the journal fails.
func NothingKept(j History, path string, step journal.StepID) error {
	e := &NothingKeptError{Path: path, Step: step}
	for at := path; at != "" && e.MovedBy == nil && e.Regenerable == ""; at, _ = disk.Split(at) {
		changes, err := j.History(journal.HistoryQuery{Path: at, Limit: 4})
		if err != nil {
			return err
		}
		if len(changes) > 0 && changes[0].Op == journal.OpRename && changes[0].From == at {
			e.MovedBy, e.Stands = &changes[0], stands(j, &changes[0])
		} else if slices.ContainsFunc(changes, func(c journal.Change) bool { return c.Op == journal.OpDiscard }) {
			e.Regenerable = at
		}
	}
	usage, err := j.Usage()
	if err != nil {
		return err
	}
	e.MayHaveExpired = usage.Purged > 0
	if e.Matches, err = matchesOf(j, path); err != nil || len(e.Matches) > 0 {
		return cmp.Or[error](err, e)
	}
	similar, err := j.Similar(path)
	e.Similar = slices.DeleteFunc(similar, func(other string) bool { return other == path })
	return cmp.Or[error](err, e)
}

func matchesOf(j journal.Searcher, path string) (paths []string, err error) {
	const most = 3
	if !journal.IsPattern(path) {
		return nil, nil
	}
	query := journal.HistoryQuery{Only: journal.ContentLoss, Limit: 64}
	if query.Path, query.Pattern = doublestar.SplitPattern(path); query.Path == "." {
		query.Path = ""
	}
	changes, err := j.History(query)
	for _, change := range changes {
		if len(paths) < most && !slices.Contains(paths, change.Path) {
			paths = append(paths, change.Path)
		}
	}
	return paths, err
}
