package journal

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A RestoreTarget names a version, and the free path where a recovery wants a copy of it.
type RestoreTarget struct {
	_    struct{} `cbor:",toarray"`
	Path string
	Step StepID
	Seq  uint64
}

// Expect reads the records of versions that are about to be copied, in one pass.
func (s *Store) Expect(targets []RestoreTarget) error {
	entries := make([]indexEntry, len(targets))
	for i, target := range targets {
		entries[i] = indexEntry{step: target.Step, seq: target.Seq}
	}
	return s.readChanges(entries, func(i int, change *Change) { s.expected.Store(targets[i].Path, change) })
}

// CopyExpected makes, once, the copy that is expected at a place, with its attributes. It has no name yet.
func (s *Store) CopyExpected(at disk.Place) (fd int, err error) {
	expected, _ := s.expected.LoadAndDelete(at.Path)
	change, _ := expected.(*Change)
	if change == nil || change.Before == nil {
		return -1, unix.EPERM
	}
	if err := s.space.Spend(change.heldBytes()); err != nil {
		return -1, err
	}
	src, _, err := s.openVersion(change)
	if err != nil {
		return -1, err
	}
	defer unix.Close(src)
	return disk.NamelessCopy(at.Dir, src, change.Before)
}
