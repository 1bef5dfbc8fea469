package journal

import (
	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// Nothing is kept in a tree that the person has listed, but for what came into it from elsewhere.
// A pin marks that by its path, which outlasts the file: an editor saves by replacing it.

// Pin marks a path, with all that is below it.
func (s *Store) Pin(path string) error { return s.write(schema.Put(pinnedPathKey(path), 1)) }

// Pinned reports whether a path or a folder above it has a pin. In doubt, it has.
func (s *Store) Pinned(path string) bool {
	for ; path != ""; path, _ = disk.Split(path) {
		if schema.Has(s.db, pinnedPathKey(path)) {
			return true
		}
	}
	return false
}

// CarryPins gives the pins inside a folder that is about to move their new paths as well.
func (s *Store) CarryPins(from, to string) error {
	if !s.db.MayHold(schema.PinnedPathTag) {
		return nil
	}
	var writes []kv.Write
	inside := pinnedPathKey(from + "/")
	err := s.db.Scan(kv.Range{Prefix: inside}, func(key, _ []byte) error {
		writes = append(writes, schema.Put(pinnedPathKey(disk.Join(to, string(key[len(inside):]))), 1))
		return nil
	})
	if err == nil && len(writes) > 0 {
		err = s.write(writes...)
	}
	if err != nil {
		return &KeepError{err}
	}
	return nil
}

// pins returns the writes that go with the record of an arrival at these paths.
func (r Recorder) pins(paths ...string) (writes []kv.Write) {
	for _, path := range paths {
		if r.Pin {
			writes = append(writes, schema.Put(pinnedPathKey(path), 1))
		}
	}
	return writes
}
