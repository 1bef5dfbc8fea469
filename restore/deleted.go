package restore

import (
	"iter"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
)

// deletions yields the files at or below the query's path that match its pattern, were deleted, are kept and have not
// come back, newest first. Each is the version of the delete, or of the move that took the file to where it was lost.
func (s *search) deletions(query journal.HistoryQuery) iter.Seq2[Version, error] {
	query.Deleted, query.Only = true, journal.ContentLoss
	d := deletionSearch{search: s, query: query, met: map[string]bool{}, listed: map[uint64]bool{}}
	return func(yield func(Version, error) bool) {
		for version, err := range s.gather(query, d.deletedBy, d.lostFromPath, d.movedAndReplaced) {
			missing := false
			if err == nil {
				missing, err = d.isMissing(&version)
			}
			if (missing || err != nil) && !yield(version, err) {
				return
			}
		}
	}
}

type deletionSearch struct {
	*search
	query journal.HistoryQuery
	// met holds the paths that are dealt with, and listed the numbers of the deletes, so that no file shows under two names.
	met    map[string]bool
	listed map[uint64]bool
}

// isGitsOwn reports whether a path is in a repository that is still there, where what git deletes is its own business.
func (s deletionSearch) isGitsOwn(path string) bool {
	repository := gitFolder(path)
	return repository != "" && !belongsToGit(s.query.Path) && s.query.Pattern == "" && !s.isAbsent(repository)
}

// isChurn reports whether a tool cleared out one of its packages or intermediate files, from a tree that is still there.
func (s deletionSearch) isChurn(change *journal.Change) bool {
	return change.ToolsOwn(s.query.Path) && s.query.Pattern == "" && policy.IsBulk(change.Cache, change.Path) && !s.isAbsent(change.Cache)
}

func (s deletionSearch) deletedBy(change *journal.Change, asked string) ([]Version, error) {
	if s.met[change.Path] || change.Op != journal.OpDelete || change.Content == journal.Purged || change.Content == journal.Lost || s.isGitsOwn(change.Path) || s.isChurn(change) {
		return nil, nil
	}
	if saved, err := s.endsSave(change); err != nil || saved && s.query.Pattern == "" && change.Path != asked {
		return nil, err
	}
	s.listed[change.Seq] = true
	wipe, err := s.wipeBefore(change)
	if wipe != nil {
		return []Version{newVersion(wipe, journal.Deleted, wipe.Path, &wipe.Before.Stat)}, err
	}
	return []Version{versionBefore(change)}, err
}

// wipeBefore returns the change that kept a file which its step emptied or wrote over before it deleted it. shred renames it in between.
func (s deletionSearch) wipeBefore(change *journal.Change) (*journal.Change, error) {
	path := change.Path
	for change.Before != nil && change.Before.IsRegular() && change.Before.Size == 0 || change.Op == journal.OpRename {
		move, err := locate.Previous(s, path, change.Seq)
		if err != nil {
			return nil, err
		}
		if move == nil || move.Op != journal.OpRename || move.Path != path || move.Step != change.Step {
			break
		}
		change, path = move, move.From
	}
	return s.beforePassing(change, path)
}

// endsSave reports whether a delete is of the old file that an editor had moved aside for a new one. That is an overwrite.
func (s deletionSearch) endsSave(change *journal.Change) (bool, error) {
	step, err := s.step(change.Step)
	if err != nil || change.Before.Ctime.Time().Before(step.Start.Time().Add(-locate.ClockSlack)) {
		return false, err // a move would have set that time
	}
	last, err := locate.Previous(s, change.Path, change.Seq)
	if err != nil || last == nil || last.Op != journal.OpRename || last.Step != change.Step {
		return false, err
	}
	return s.refills(last, last.From)
}

// lostFromPath returns the files that a move took from the query's own path, and that have since left the workspace.
func (s deletionSearch) lostFromPath(move *journal.Change, asked string) (versions []Version, err error) {
	c, err := s.takenBy(move, asked)
	if err != nil || c.refilled && len(c.losses) == 1 {
		return nil, err
	}
	slices.SortFunc(c.losses, byPath)
	for _, l := range c.losses {
		if end := l.file.Source; end.Content == journal.Kept && (end.Op == journal.OpDelete || end.Op == journal.OpRename) && !s.listed[end.Seq] {
			versions = append(versions, newVersion(move, journal.Deleted, l.path, &l.file.Was.Stat))
		}
	}
	return versions, nil
}

// movedAndReplaced returns a file that was moved, if next another was moved over it, or it was deleted out of the query's sight.
func (s deletionSearch) movedAndReplaced(move *journal.Change, _ string) ([]Version, error) {
	if move.Op != journal.OpRename || move.After.IsDir() || s.met[move.From] || s.isGitsOwn(move.From) || s.isChurn(move) || stands(s, move) {
		return nil, nil
	}
	end, err := locate.Next(s, move.Path, move.Seq)
	if err != nil || end == nil || end.Path != move.Path || end.Content != journal.Kept || s.listed[end.Seq] || end.Op != journal.OpDelete && end.Op != journal.OpRename {
		return nil, err
	}
	for _, change := range []*journal.Change{move, end} {
		if change.Op != journal.OpRename {
			continue
		}
		if temporary, err := s.madeBy(change, change.From, &change.After.Stat); temporary || err != nil {
			return nil, err // that is a save
		}
	}
	return []Version{newVersion(move, journal.Deleted, move.From, &move.After.Stat)}, nil
}

// isMissing reports whether a deleted file has not come back, and notes whether it is Replaced.
func (s deletionSearch) isMissing(version *Version) (bool, error) {
	change, path := version.Change, version.Path
	if s.met[path] {
		return false, nil
	}
	s.met[path] = true
	if step, err := s.step(change.Step); err != nil || step.State == journal.StatePurged {
		return false, err
	}
	if dir, _ := disk.Split(path); s.isAbsent(dir) {
		return true, nil
	}
	now, err := disk.StatPath(s.Root(), path)
	if err != nil || s.isBack(version, &now) {
		return err != nil, nil
	}
	version.Replaced = true
	later, err := locate.First(s, journal.HistoryQuery{Path: path, After: change.Seq})
	if err != nil || later == nil {
		return true, err
	}
	// To make it anew in the same step is to overwrite it, and what a recovery put there is the file itself.
	next, err := s.step(later.Step)
	return next.ID != change.Step && !next.Kind.Recovers(), err
}

// isBack goes by the bytes, since another file may have the same size and time, and a restored one a new time.
func (s deletionSearch) isBack(version *Version, now *disk.Stat) bool {
	change, was := version.Change, version.Was
	if change.Path != version.Path || change.Content != journal.Kept || !locate.HasBytes(was) {
		return now.SameContent(was)
	}
	return now.Type() == was.Type() && now.Size == was.Size && (now.Mtime == was.Mtime || locate.ByRecovery(s.memo, change.Step, now.Mtime)) &&
		locate.Same(s.memo, locate.Source{Version: change}, locate.Source{Path: version.Path}, was)
}
