package journal

import (
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/versions"
	"guardfs/policy"
)

// OpenVersion implements [Reader].
func (s *Store) OpenVersion(change *Change) (*versions.Version, error) {
	return change.Assemble(func(part versions.Part) (int, error) { return s.OpenPart(change.Step, change.Seq, part) })
}

// Assemble opens the change's version from its parts, wherever open finds them.
func (c *Change) Assemble(open func(versions.Part) (fd int, err error)) (*versions.Version, error) {
	return versions.Assemble(c.Pooled, open)
}

// OpenPart opens one of the files that a version is stored as.
func (s *Store) OpenPart(step StepID, seq uint64, part versions.Part) (fd int, err error) {
	change, err := s.bareChange(step, seq)
	switch {
	case err != nil:
		return -1, err
	case part == "":
		fd, _, err = s.openVersion(change)
	case change.Content != Kept || change.Pooled == nil:
		return -1, ErrNotFound
	case part == "-index":
		fd, _, err = s.openIndex(change.version())
	default:
		fd, err = s.pools().Open(change.Pooled.Pool)
	}
	return fd, err
}

// VersionDigest is [IndexDigest] of the git index that a change kept, or "".
func VersionDigest(j interface {
	OpenVersion(*Change) (*versions.Version, error)
}, change *Change) string {
	if change.Before == nil || change.Before.Size > maxGitIndex {
		return ""
	}
	version, err := j.OpenVersion(change)
	if err != nil {
		return ""
	}
	defer version.Close()
	index, err := version.Start(change.Before.Size)
	if err != nil {
		return ""
	}
	digest, _ := policy.IndexDigest(index)
	return digest
}

func (s *Store) openVersion(change *Change) (fd int, size int64, err error) {
	if change.Content != Kept || change.Pooled != nil {
		return -1, 0, ErrNotFound
	}
	if fd, stat, err := s.versions.Read(change.version()); err == nil {
		if change.Linked && !stat.SameContent(&change.Before.Stat) {
			unix.Close(fd)
			return -1, 0, fmt.Errorf("version %d was changed through another link: %w", change.Seq, ErrNotFound)
		}
		return fd, stat.Size, nil
	}
	handle, err := s.versions.Find(change.version())
	if err != nil {
		return -1, 0, err
	}
	defer unix.Close(handle)
	stat, err := disk.StatFD(handle)
	if err != nil || !stat.IsRegular() {
		return -1, 0, fmt.Errorf("version %d is not a regular file: %w", change.Seq, unix.EINVAL)
	}
	fd, err = s.openToCopy(handle, "")
	return fd, stat.Size, err
}

// A Wanted names a version, and how much of it a recovery needs.
type Wanted struct {
	_    struct{} `cbor:",toarray"`
	Step StepID
	Seq  uint64
	Size int64
}

// Readable implements [Reader].
func (s *Store) Readable(wanted []Wanted) ([]bool, error) {
	readable, entries := make([]bool, len(wanted)), make([]indexEntry, len(wanted))
	for i, version := range wanted {
		entries[i] = indexEntry{step: version.Step, seq: version.Seq}
	}
	// What a failure leaves unread counts as unreadable, and opening it says why.
	_ = s.readChanges(entries, func(i int, change *Change) {
		if fd, size, err := s.openVersion(change); err == nil {
			readable[i] = size >= wanted[i].Size
			unix.Close(fd)
		}
	})
	return readable, nil
}
