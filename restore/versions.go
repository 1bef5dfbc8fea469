package restore

import (
	"iter"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
)

// A Version is what a path held until a change, by whose number it goes.
type Version struct {
	Change *journal.Change
	Effect journal.Effect
	Path   string
	// To is where a move took it.
	To  string
	Was *disk.Stat
	// Gone means that its content can no longer be had. Of something that was moved, Problem says why.
	Gone    bool
	Problem string
}

var changeEffects = map[journal.Op]journal.Effect{
	journal.OpDelete: journal.Deleted, journal.OpOverwrite: journal.Overwritten, journal.OpRename: journal.Overwritten,
	journal.OpAppend: journal.Appended, journal.OpSetAttrs: journal.Altered,
}

func versionBefore(change *journal.Change) Version {
	return Version{Change: change, Effect: changeEffects[change.Op], Path: change.Path, Was: &change.Before.Stat, Gone: change.Content == journal.Purged || change.Content == journal.Lost}
}

// Versions yields all that the query's path, the paths in it or those that match have held, however it left them, newest first.
func Versions(j journal.Journal, query journal.HistoryQuery) iter.Seq2[Version, error] {
	query.Below, query.Only = true, journal.AttrsLoss
	return newSearch(j).versions(query)
}

// OnRecord reports whether the history knows of anything at or below a path, if only from the move of a folder above it.
func OnRecord(j journal.Journal, path string) (bool, error) {
	if changes, err := j.History(journal.HistoryQuery{Path: path, Below: true, Limit: 1}); err != nil || len(changes) > 0 {
		return err == nil, err
	}
	for _, err := range Versions(j, journal.HistoryQuery{Path: path, Limit: 1}) {
		return err == nil, err
	}
	return false, nil
}

func (s *search) versions(query journal.HistoryQuery) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		for found, err := range merged(s, append([]journal.HistoryQuery{query}, movesOf(query)...)) {
			var versions []Version
			switch {
			case err != nil:
			case found.query == 0:
				versions, err = s.lostBy(found.Change, query.Path)
			case carries(found.Change, query.Path):
				versions, err = s.carriedBy(found.Change, query.Path)
			default:
				versions, err = s.movedInside(found.Change, query.Path)
			}
			if err != nil {
				yield(Version{}, err)
				return
			}
			for _, version := range versions {
				if !yield(version, nil) {
					return
				}
			}
		}
	}
}

func carries(change *journal.Change, path string) bool {
	_, moved := change.Carries(path)
	return moved
}

func (s *search) lostBy(change *journal.Change, asked string) ([]Version, error) {
	if change.Path == asked {
		if first, err := s.isFirstWrite(change); first || err != nil {
			return nil, err
		}
	}
	return []Version{versionBefore(change)}, nil
}

// isFirstWrite reports whether a change only went on filling a file that its step had made or begun to write, as a command does for its shell.
func (s *search) isFirstWrite(change *journal.Change) (bool, error) {
	if change.Op != journal.OpAppend && (change.Op != journal.OpOverwrite || change.Before.Size > 0) {
		return false, nil
	}
	earlier, err := s.previous(change.Path, change.Seq)
	if earlier == nil || earlier.Step != change.Step {
		return false, err
	}
	return earlier.Op == journal.OpCreate || earlier.Op == journal.OpOverwrite || earlier.Op == journal.OpAppend, err
}

// carriedBy returns what a move of a path, or of a folder above it, took from there. A file that is back is no version.
func (s *search) carriedBy(move *journal.Change, path string) ([]Version, error) {
	held, err := s.heldBefore(move, path)
	if err != nil || held.File == nil || held.Path == path {
		return nil, err
	}
	version := Version{Change: move, Effect: journal.Overwritten, Path: path, Was: &held.File.Was.Stat, Gone: held.Problem != "", Problem: held.Problem}
	refilled, err := s.refills(move, path)
	if !refilled || version.Was.IsDir() {
		version.Effect = journal.Moved
		version.To, _ = move.Carries(path)
	}
	return []Version{version}, err
}

func (s *search) heldBefore(change *journal.Change, path string) (locate.Occupant, error) {
	until, err := s.endOf(change)
	if err != nil {
		return locate.Occupant{}, err
	}
	return locate.Before(s, path, change, until)
}

// movedInside returns what a move took from paths in a folder, but for the temporary file of a save. They can be many, and are not followed.
func (s *search) movedInside(move *journal.Change, folder string) (versions []Version, err error) {
	for _, path := range move.Vacated() {
		version := Version{Change: move, Effect: journal.Moved, Path: path, Was: &move.After.Stat}
		if version.To, _ = move.Carries(path); path == move.Path {
			version.Was = &move.Before.Stat
		}
		temporary, err := s.madeBy(move, path, version.Was)
		if err != nil {
			return nil, err
		}
		if !temporary && disk.Within(path, folder) {
			versions = append(versions, version)
		}
	}
	return versions, nil
}
