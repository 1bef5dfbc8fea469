package journal

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"guardfs/journal/disk"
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

func (s *Store) trace(paths []string, steps []Step) (lineage, error) {
	found := lineage{paths: map[string]uint64{}, files: map[disk.ID]uint64{}}
	for _, path := range paths {
		found.paths[path] = math.MaxUint64
	}
	eachChange := func(visit func(*Change)) (err error) {
		s.meter.begin("following renames", len(steps))
		for _, step := range steps {
			s.meter.nextStep()
			err = errors.Join(err, s.eachChange(step.ID, func(change *Change) error {
				s.meter.nextChange()
				visit(change)
				return nil
			}))
		}
		return err
	}
	var moves []*Change
	err := eachChange(func(change *Change) {
		if change.Op == OpRename && change.After != nil && change.After.IsDir() {
			moves = append(moves, change)
		}
	})
	// Going back in time, a folder's move gives the paths inside it an older name.
	slices.SortFunc(moves, func(a, b *Change) int { return cmp.Compare(b.Seq, a.Seq) })
	for _, move := range moves {
		for path, until := range maps.Clone(found.paths) {
			older := move.From
			if disk.Within(path, move.Path) {
				older += strings.TrimPrefix(path, move.Path)
			} else if !disk.Within(move.Path, path) {
				continue
			}
			if move.Seq < until {
				found.paths[older] = max(found.paths[older], move.Seq)
			}
		}
	}
	return found, errors.Join(err, eachChange(func(change *Change) {
		if change.Before != nil {
			found.meet(change.Before.ID, change.Path, change.Seq)
		}
		if change.After != nil {
			found.meet(change.After.ID, change.Path, change.Seq)
		}
		if change.After != nil && change.From != "" {
			found.meet(change.After.ID, change.From, change.Seq)
		}
	}))
}

// meet notes that a file was at a path. One that was named itself is followed wherever it goes next.
func (l lineage) meet(file disk.ID, path string, seq uint64) {
	if seq < l.paths[path] {
		l.files[file] = math.MaxUint64
	} else if l.hasPath(path, seq) {
		l.files[file] = max(l.files[file], seq+1)
	}
}
