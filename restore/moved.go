package restore

import (
	"fmt"
	"slices"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/plan"
)

// A MovedError means that a restore was refused, since what it was asked for has been moved and not lost.
type MovedError struct {
	Path string
	Move *journal.Change
	// Stands means that what was moved is still where it went, so that an undo can move it back.
	Stands bool
	// Step, if set, took something from the folder before a part of it was moved.
	Step journal.StepID
}

func (e *MovedError) Error() string {
	return fmt.Sprintf("step %d moved %q to %q", e.Move.Step, e.Move.From, e.Move.Path)
}

// stands reports whether the file that a move took is still at the path to which it went.
func stands(j locate.Journal, move *journal.Change) bool {
	now, err := disk.StatPath(j.Root(), move.Path)
	return err == nil && now.ID.Is(move.After.ID) && (now.IsDir() || now.SameContent(&move.After.Stat))
}

// A movedTree is all that a move took from one path.
type movedTree struct {
	move   *journal.Change
	losses []loss
	// shortfalls are the parts that cannot be had.
	shortfalls []Conflict
	// refilled means that the move's step put something else at the path.
	refilled bool
	// away counts the files that are not back at their paths, and quarantined those of them that have left the workspace.
	away, quarantined int
}

func (s *search) takenBy(move *journal.Change, path string) (*movedTree, error) {
	c := &movedTree{move: move}
	until, err := s.endOf(move)
	if err != nil {
		return nil, err
	}
	if c.refilled, err = s.refills(move, path); err != nil {
		return nil, err
	}
	held, err := locate.Before(s, path, move, until)
	if err != nil {
		return nil, err
	}
	return c, s.load(c, path, held, until)
}

func (s *search) load(c *movedTree, path string, held locate.Occupant, until time.Time) error {
	if held.Problem != "" {
		c.shortfalls = append(c.shortfalls, plan.Lasting(path, "what it held when step %d moved it cannot be had: %s", c.move.Step, held.Problem))
	}
	if held.File == nil || held.Problem != "" {
		return nil
	}
	isDir := held.File.Was.IsDir()
	c.losses = append(c.losses, loss{path: path, file: held.File, mayReplace: c.refilled, step: c.move.Step, by: c.move})
	if !isDir {
		if held.Path != path {
			c.away++
		}
		if held.Version != nil {
			c.quarantined++
		}
		return nil
	}
	folder, _ := c.move.Carries(path)
	inventory, err := locate.TakeInventory(s, folder, c.move.Seq, until)
	if err != nil {
		return err
	}
	if inventory.Doubt != "" {
		c.shortfalls = append(c.shortfalls, plan.Lasting(path, "not all that it held when step %d moved it is known: %s", c.move.Step, inventory.Doubt))
	}
	for base, stat := range inventory.Entries {
		entry := locate.At(s, locate.Mark{Path: disk.Join(folder, base), Seq: c.move.Seq, Left: stat, Until: until})
		if err := s.load(c, disk.Join(path, base), entry, until); err != nil {
			return err
		}
	}
	return nil
}

// take returns the losses of a moved tree, and notes what the person must hear of them.
func (f *finder) take(c *movedTree) []loss {
	if f.shortfalls = append(f.shortfalls, c.shortfalls...); c.away+len(c.shortfalls) > 0 && (!c.refilled || len(c.losses) > 1) {
		f.noteMove(c.move)
	}
	return c.losses
}

func (f *finder) noteMove(move *journal.Change) {
	if !slices.ContainsFunc(f.moves, func(known *journal.Change) bool { return known.Seq == move.Seq }) {
		f.moves = append(f.moves, move)
	}
}

// lossesIn returns what a step took from some paths, or with none from all, as it was before the step. A move takes
// what is asked for by name, what it puts something else in the place of, and what has gone on from outside the folder to the quarantine.
func (f *finder) lossesIn(replayed *replay, paths []string) (losses []loss, moved []*movedTree, err error) {
	asked := func(path string) bool { return len(paths) == 0 || withinAny(path, paths) }
	losses = slices.DeleteFunc(replayed.losses(), func(l loss) bool { return !asked(l.path) })
	moves := stepMoves{ChangeLister: f, step: replayed.step.ID}
	for i, l := range losses {
		if l.by != nil && l.by.Path != l.path {
			if losses[i].by, err = moves.first(l.path); err != nil {
				return nil, nil, err
			}
		}
	}
	for _, d := range replayed.net {
		if d.Effect != journal.Moved || d.Name.File.Source != nil {
			continue
		}
		wanted := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !disk.Within(path, d.Path) })
		successor := replayed.tree.Live[d.Name.OldPlace()]
		certain := len(wanted) > 0 || successor != nil && successor != d.Name && successor.IsDir() == d.Name.IsDir()
		if len(wanted) == 0 && asked(d.Path) && (certain || !asked(d.To)) {
			wanted = []string{d.Path}
		}
		for _, path := range wanted {
			move, err := moves.first(path)
			if err != nil {
				return nil, nil, err
			}
			if move == nil {
				continue // git's lock
			}
			c, err := f.takenBy(move, path)
			if err != nil {
				return nil, nil, err
			}
			// What has come back is no longer the newest loss, but is still what the step took.
			if certain && (f.Step != 0 || c.away+len(c.shortfalls) > 0) || c.quarantined > 0 {
				moved = append(moved, c)
			}
		}
	}
	return losses, moved, nil
}

// withMoved joins the two results of lossesIn. Of the losses of one path the first counts, and content goes before attributes.
func (f *finder) withMoved(losses []loss, moved []*movedTree) []loss {
	if len(moved) == 0 {
		return losses
	}
	all := slices.DeleteFunc(slices.Clone(losses), loss.attrsOnly)
	for _, c := range moved {
		all = append(all, f.take(c)...)
	}
	return append(all, slices.DeleteFunc(losses, func(l loss) bool { return !l.attrsOnly() })...)
}

// stepMoves reads a step's moves once they are first needed.
type stepMoves struct {
	journal.ChangeLister
	step   journal.StepID
	oldest map[string]*journal.Change
}

// first returns the step's first move of a path or of a folder above it, or nil.
func (m *stepMoves) first(path string) (first *journal.Change, err error) {
	if m.oldest == nil {
		m.oldest = map[string]*journal.Change{}
		for change, err := range journal.AllChanges(m, m.step) {
			if err != nil {
				return nil, err
			}
			for _, vacated := range change.Vacated() {
				m.oldest[vacated] = &change
			}
		}
	}
	for ; path != ""; path, _ = disk.Split(path) {
		if move := m.oldest[path]; move != nil && (first == nil || move.Seq < first.Seq) {
			first = move
		}
	}
	return first, nil
}
