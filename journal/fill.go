package journal

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A Version names the content that a change kept.
type Version struct {
	_    struct{} `cbor:",toarray"`
	Step StepID
	Seq  uint64
	// Size is how much of it is wanted.
	Size int64
}

// Readable implements [Journal].
func (s *Store) Readable(versions []Version) ([]bool, error) {
	readable, entries := make([]bool, len(versions)), make([]indexEntry, len(versions))
	for i, version := range versions {
		entries[i] = indexEntry{step: version.Step, seq: version.Seq}
	}
	// What a failure leaves unread counts as unreadable, and opening it says why.
	_ = s.readChanges(entries, func(i int, change *Change) {
		if fd, size, err := s.openVersion(change); err == nil {
			readable[i] = size >= versions[i].Size
			unix.Close(fd)
		}
	})
	return readable, nil
}

// Fill implements [Journal].
func (s *Store) Fill(fd int, step StepID, seq uint64) error {
	change, err := s.bareChange(step, seq)
	if err != nil {
		return err
	}
	return s.fill(fd, change)
}

func (s *Store) fill(fd int, change *Change) error {
	// Nothing is kept here, so there must be nothing to lose.
	made, err := disk.StatFD(fd)
	if err != nil || !made.IsRegular() || made.Links > 0 || made.Size > 0 {
		return unix.EINVAL
	}
	if change == nil || change.Before == nil {
		return ErrNotFound
	}
	if err := s.space.Spend(change.heldBytes()); err != nil {
		return err
	}
	src, _, err := s.openVersion(change)
	if err != nil {
		return err
	}
	defer unix.Close(src)
	if err := disk.Copy(fd, src, change.Before.Size); err != nil {
		return err
	}
	return dress(fd, &made, change.Before)
}
