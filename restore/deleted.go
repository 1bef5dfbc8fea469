package restore

import (
	"iter"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
)

// A Deletion is the newest delete of a file that is kept, and has not come back.
type Deletion struct {
	Step journal.Step
	// Version is of the delete, or of the move that took the file to where it was lost.
	Version
	// Replaced means that another file has since been put at its path.
	Replaced bool
}

// Deletions yields the deleted files at or below the query's path that match its pattern, newest first.
func Deletions(j journal.Journal, query journal.HistoryQuery) iter.Seq2[Deletion, error] {
	query.Below, query.Deleted, query.Only = true, true, journal.ContentLoss
	return func(yield func(Deletion, error) bool) {
		s := deletionSearch{search: newSearch(j), query: query, met: map[string]bool{}, listed: map[uint64]bool{}}
		for found, err := range merged(j, append([]journal.HistoryQuery{query}, movesOf(query)...)) {
			var versions []Version
			switch {
			case err != nil:
			case found.query == 0:
				versions, err = s.deletedBy(found.Change)
			case carries(found.Change, query.Path):
				versions, err = s.lostFromPath(found.Change)
			default:
				versions, err = s.movedAndReplaced(found.Change)
			}
			for _, version := range versions {
				if deletion, missing, judged := s.judge(version); judged != nil {
					err = judged
				} else if missing && !yield(deletion, nil) {
					return
				}
			}
			if err != nil {
				yield(Deletion{}, err)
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

func (s deletionSearch) deletedBy(change *journal.Change) ([]Version, error) {
	if s.met[change.Path] || change.Op != journal.OpDelete || change.Content == journal.Purged || change.Content == journal.Lost || s.isGitsOwn(change.Path) || s.isChurn(change) {
		return nil, nil
	}
	if saved, err := s.endsSave(change); err != nil || saved && s.query.Pattern == "" && change.Path != s.query.Path {
		return nil, err
	}
	s.listed[change.Seq] = true
	return []Version{versionBefore(change)}, nil
}

// endsSave reports whether a delete is of the old file that an editor had moved aside for a new one. That is an overwrite.
func (s deletionSearch) endsSave(change *journal.Change) (bool, error) {
	step, err := s.step(change.Step)
	if err != nil || change.Before.Ctime.Time().Before(step.Start.Time().Add(-locate.ClockSlack)) {
		return false, err // a move would have set that time
	}
	last, err := s.previous(change.Path, change.Seq)
	if err != nil || last == nil || last.Op != journal.OpRename || last.Step != change.Step {
		return false, err
	}
	return s.refills(last, last.From)
}

// lostFromPath returns the files that a move took from the query's own path, and that have since left the workspace.
func (s deletionSearch) lostFromPath(move *journal.Change) (versions []Version, err error) {
	c, err := s.cargoOf(move, s.query.Path)
	if err != nil || c.refilled && len(c.losses) == 1 {
		return nil, err
	}
	slices.SortFunc(c.losses, byPath)
	for _, l := range c.losses {
		if end := l.file.Source; end.Content == journal.Kept && (end.Op == journal.OpDelete || end.Op == journal.OpRename) && !s.listed[end.Seq] {
			versions = append(versions, Version{Change: move, Effect: journal.Deleted, Path: l.path, Was: &l.file.Was.Stat})
		}
	}
	return versions, nil
}

// movedAndReplaced returns a file that was moved, if next another was moved over it, or it was deleted out of the query's sight.
func (s deletionSearch) movedAndReplaced(move *journal.Change) ([]Version, error) {
	if move.Op != journal.OpRename || move.After.IsDir() || s.met[move.From] || s.isGitsOwn(move.From) || s.isChurn(move) {
		return nil, nil
	}
	if now, err := disk.StatPath(s.Root(), move.Path); err == nil && now.ID.Is(move.After.ID) && now.SameContent(&move.After.Stat) {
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
	return []Version{{Change: move, Effect: journal.Deleted, Path: move.From, Was: &move.After.Stat}}, nil
}

// judge reports whether a deleted file is still missing.
func (s deletionSearch) judge(version Version) (deletion Deletion, missing bool, err error) {
	change, path := version.Change, version.Path
	if s.met[path] {
		return deletion, false, nil
	}
	deletion.Version, s.met[path] = version, true
	if deletion.Step, err = s.step(change.Step); err != nil || deletion.Step.State == journal.StatePurged {
		return deletion, false, err
	}
	if dir, _ := disk.Split(path); s.isAbsent(dir) {
		return deletion, true, nil
	}
	now, err := disk.StatPath(s.Root(), path)
	if err != nil || s.isBack(version, &now) {
		return deletion, err != nil, nil
	}
	deletion.Replaced = true
	later, err := s.History(journal.HistoryQuery{Path: path, After: change.Seq, Limit: 1})
	if err != nil || len(later) == 0 {
		return deletion, true, err
	}
	// To make it anew in the same step is to overwrite it, and what a recovery put there is the file itself.
	next, err := s.step(later[0].Step)
	return deletion, next.ID != change.Step && !next.Kind.Recovers(), err
}

// isBack goes by the bytes, since another file may have the same size and time, and a restored one a new time.
func (s deletionSearch) isBack(version Version, now *disk.Stat) bool {
	change, was := version.Change, version.Was
	if change.Path != version.Path || change.Content != journal.Kept || !locate.HasBytes(was) {
		return now.SameContent(was)
	}
	return now.Type() == was.Type() && now.Size == was.Size && (now.Mtime == was.Mtime || locate.ByRecovery(s.Journal, change.Step, now.Mtime)) &&
		locate.Same(s.Journal, locate.Source{Version: change}, locate.Source{Path: version.Path}, was)
}
