package compare

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// pairFiles pairs by path all that is not a rename. So no pair depends on another, and a swap applies in any order.
func (s *collector) pairFiles() (pairs []Pair) {
	paired := map[*Side]bool{}
	for _, path := range slices.Sorted(maps.Keys(s.old.files)) {
		old, successor := s.old.files[path], s.new.files[path]
		if moved := s.became[old]; moved != nil && !paired[moved] && s.isRename(old, moved) {
			successor = moved
		}
		if successor == nil || successor.Type() != old.Type() {
			pairs = append(pairs, Pair{Old: old})
			continue
		}
		paired[successor] = true
		pair := Pair{Old: old, New: successor}
		if s.became[old] == successor {
			pair.SameBytes, pair.Appended = s.intact[old], old.earlier != nil && old.earlier.OnlyGrew
		}
		if !pair.SameBytes || pair.Renamed() || old.Mode != successor.Mode {
			pairs = append(pairs, pair)
		}
	}
	for _, side := range s.new.files {
		if !paired[side] {
			pairs = append(pairs, Pair{New: side})
		}
	}
	return pairs
}

// isRename reports whether a move is from a path that ends up free to one that was free. A folder may take turns with
// a file, but not with a symlink: a rename states no type, so git would not know that the link is out of the way.
func (s *collector) isRename(from, to *Side) bool {
	if from.Type() == unix.S_IFLNK && (s.new.folders[from.Path] != nil || s.old.folders[to.Path] != nil) {
		return false
	}
	return s.new.files[from.Path] == nil && s.old.files[to.Path] == nil
}

// pairFolders returns the empty folders that came or went, and the folders whose mode changed.
func (s *collector) pairFolders() (pairs []Pair) {
	wasFilled, isFilled := s.old.filled(s.unknown), s.new.filled(s.unknown)
	for path, old := range s.old.folders {
		switch successor := s.new.folders[path]; {
		case successor == nil && !wasFilled[path]:
			pairs = append(pairs, Pair{Old: old})
		case successor != nil && len(successor.marks) > 0 && (old.earlier != nil || len(old.marks) > 0) && old.Mode != successor.Mode:
			pairs = append(pairs, Pair{Old: old, New: successor, SameBytes: true})
		}
	}
	for path, side := range s.new.folders {
		if s.old.folders[path] == nil && !isFilled[path] {
			pairs = append(pairs, Pair{New: side})
		}
	}
	return pairs
}

// filled returns the folders that are known to hold something, or that may.
func (s state) filled(unknown []Pair) map[string]bool {
	filled := map[string]bool{}
	fill := func(folder string) {
		for ; !filled[folder]; folder, _ = disk.Split(folder) {
			filled[folder] = true
		}
	}
	for _, sides := range []map[string]*Side{s.files, s.folders} {
		for path := range sides {
			folder, _ := disk.Split(path)
			fill(folder)
		}
	}
	for _, pair := range unknown {
		fill(pair.Old.Path)
		fill(pair.New.Path)
	}
	return filled
}
