package journal

import (
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/survey"
)

// A Move is a rename that a command is expected to make, to a path that is free. It needs no copy: its hold
// notes the file's identity, and becomes an OpRename if that file turns up at the other path.
type Move struct{ From, To string }

// moveHolds returns the holds for some moves, and the entries that those do not stand for. A move in or
// around something that is copied is left to the copies, whose records go by path.
func (s *Store) moveHolds(moves []Move, entries []survey.Entry) (holds []*Change, rest []survey.Entry) {
	arrivals := map[string]bool{}
	for _, move := range moves {
		meetsCopy := func(e survey.Entry) bool {
			return e.Stat != nil && (disk.Within(e.Path, move.From) || disk.Within(move.From, e.Path) || disk.Within(move.To, e.Path))
		}
		hold := &Change{Op: OpRename, Held: true, From: move.From, Path: move.To, After: &Outcome{}}
		if !hold.wellFormed() || slices.ContainsFunc(entries, meetsCopy) {
			continue
		}
		moved, err := disk.StatPath(s.root, move.From)
		if _, occupied := disk.StatPath(s.root, move.To); err == nil && disk.Absent(occupied) {
			hold.Op, hold.After.Stat = OpHold, moved
			hold.FromParent, hold.Parent = s.timeAbove(move.From), s.timeAbove(move.To)
			holds, arrivals[move.To] = append(holds, hold), true
		}
	}
	return holds, slices.DeleteFunc(entries, func(e survey.Entry) bool { return arrivals[e.Path] })
}

// timeAbove returns the modification time of a path's folder, or nil if that is yet to be made.
func (s *Store) timeAbove(path string) *disk.Time {
	dir, _ := disk.Split(path)
	stat, err := disk.StatPath(s.root, dir)
	if err != nil {
		return nil
	}
	return &stat.Mtime
}

// settleMove makes a move's hold a rename if the disk shows one. superseded means that another step has it on record.
func (s *Store) settleMove(hold *Change) (superseded bool, err error) {
	isAt := func(path string) bool {
		now, err := disk.StatPath(s.root, path)
		return err == nil && now.ID.Is(hold.After.ID)
	}
	if hold.Op == OpRename || !isAt(hold.Path) || isAt(hold.From) {
		return false, nil
	}
	hold.Op = OpRename
	others, err := s.History(HistoryQuery{Path: hold.Path, Limit: 8})
	return slices.ContainsFunc(others, func(other Change) bool {
		return other.Op == OpRename && other.After.ID.Is(hold.After.ID) && other.Path == hold.Path && hold.Time.Time().Before(other.Time.Time())
	}), err
}
