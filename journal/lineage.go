package journal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"guardfs/internal/disk"
)

// A lineage is some paths, with the other names that their files have had. A
// secret that was renamed, or saved through a temporary file, is in those too.
type lineage struct {
	// paths holds the change before which each path counts. Later, it may be another file's.
	paths map[string]uint64
	// files holds the same for each file. One that was moved out of a folder has a life of its own.
	files map[disk.ID]uint64
}

func (l lineage) hasPath(path string, seq uint64) bool {
	for path != "" && seq >= l.paths[path] {
		path, _ = disk.Split(path)
	}
	return seq < l.paths[path]
}

func (l lineage) covers(change *Change) bool {
	return l.hasPath(change.Path, change.Seq) || change.Before != nil && change.Seq < l.files[change.Before.ID]
}

// concerns is covers, and also takes in the making of the temporary file.
func (l lineage) concerns(change *Change) bool {
	return l.covers(change) || change.Op == OpCreate && change.After != nil && change.Seq < l.files[change.After.ID]
}

func (s *Store) trace(ctx context.Context, paths []string, steps []Step) (lineage, error) {
	found := lineage{paths: map[string]uint64{}, files: map[disk.ID]uint64{}}
	for _, path := range paths {
		found.paths[path] = math.MaxUint64
	}
	eachChange := func(visit func(*Change)) (err error) {
		s.meter.Begin("following renames", len(steps))
		for _, step := range steps {
			s.meter.NextStep()
			err = cmp.Or(ctx.Err(), errors.Join(err, s.eachChange(step.ID, func(change *Change) error {
				s.meter.NextChange()
				visit(change)
				return ctx.Err()
			})))
		}
		return err
	}
	var moves []*Change
	err := eachChange(func(change *Change) {
		if change.Op == OpRename && change.After.IsDir() || change.Op == OpExchange && (change.After.IsDir() || change.Before.IsDir()) {
			moves = append(moves, change)
		}
	})
	// Going back in time, a folder's move gives the paths inside it an older name.
	slices.SortFunc(moves, func(a, b *Change) int { return cmp.Compare(b.Seq, a.Seq) })
	for _, move := range moves {
		for path, until := range maps.Clone(found.paths) {
			older, moved := move.Brings(path)
			if !moved && disk.Within(move.Path, path) {
				older, moved = move.From, true
			}
			if moved && move.Seq < until {
				found.paths[older] = max(found.paths[older], move.Seq)
			}
		}
	}
	carried := newCarriage(paths, moves)
	err = cmp.Or(err, eachChange(func(change *Change) {
		if change.Before != nil {
			found.meet(change.Before.ID, change.Path, change.Seq)
			carried.meet(&change.Before.Stat, change.Path, change.Seq, false)
		}
		if change.After != nil {
			found.meet(change.After.ID, change.Path, change.Seq)
			carried.meet(&change.After.Stat, change.Path, change.Seq, true)
		}
		if change.After != nil && change.From != "" {
			found.meet(change.After.ID, change.From, change.Seq)
			carried.meet(&change.After.Stat, change.From, change.Seq, false)
		}
	}))
	for file, first := range carried.first {
		if !first.arrives {
			found.files[file] = math.MaxUint64
		}
	}
	return found, err
}

// A carriage finds the files that left some paths with their folders, and so are on record under other names alone.
type carriage struct {
	paths []string
	moves []*Change // of folders, newest first; none if none took one of the paths
	// first is how each file was first met in a place that one of the paths was moved to.
	first map[disk.ID]sighting
}

type sighting struct {
	seq     uint64
	arrives bool
}

func newCarriage(paths []string, moves []*Change) carriage {
	c := carriage{paths: paths, first: map[disk.ID]sighting{}}
	if slices.ContainsFunc(moves, func(move *Change) bool { return c.takes(move, "") }) {
		c.moves = moves
	}
	return c
}

// takes reports whether a move took one of the paths: any, or the one that holds inside.
func (c carriage) takes(move *Change, inside string) bool {
	return slices.ContainsFunc(c.paths, func(path string) bool {
		_, moved := move.Carries(path)
		return moved && (inside == "" || disk.Within(inside, path))
	})
}

// meet notes that a change found a file at a path, or left it there.
func (c carriage) meet(file *disk.Stat, path string, seq uint64, arrives bool) {
	if first, met := c.first[file.ID]; met && (first.seq < seq || first.seq == seq && arrives) {
		return
	}
	for _, move := range c.moves {
		if move.Seq >= seq {
			continue
		}
		older, moved := move.Brings(path)
		if !moved && disk.Within(path, move.From) || file.ID.Birth.Time().After(move.Time.Time()) {
			return // it came later
		}
		if path = older; moved && c.takes(move, path) {
			c.first[file.ID] = sighting{seq, arrives}
			return
		}
	}
}

// meet notes that a file was at a path. One that was named itself is followed wherever it goes next.
func (l lineage) meet(file disk.ID, path string, seq uint64) {
	if seq < l.paths[path] {
		l.files[file] = math.MaxUint64
	} else if l.hasPath(path, seq) {
		l.files[file] = max(l.files[file], seq+1)
	}
}
