package journal

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/pool"
)

// A Content is the bytes of a regular file, open for reading, however they are stored.
type Content struct {
	fd    int
	index *pool.Index // set if fd is a pool
}

// FileContent takes over the descriptor of a regular file.
func FileContent(fd int) *Content { return &Content{fd: fd} }

// ReadVersion opens the regular file that a change kept. The caller closes it.
func ReadVersion(j Journal, change *Change) (*Content, error) {
	if change.Pooled == nil {
		fd, err := j.OpenVersion(change.Step, change.Seq)
		if err != nil {
			return nil, err
		}
		return FileContent(fd), nil
	}
	indexFD, fd, err := j.OpenPooled(change.Step, change.Seq)
	if err != nil {
		return nil, err
	}
	defer unix.Close(indexFD)
	index, err := pool.ReadIndex(indexFD)
	if err == nil {
		// The record's sum is the index's, unless the person has accepted damage with `fsck --repair`.
		index.Sum = change.Pooled.Sum
		return &Content{fd: fd, index: index}, nil
	}
	unix.Close(fd)
	return nil, err
}

// OpenVersion implements [Journal].
func (s *Store) OpenVersion(step StepID, seq uint64) (int, error) {
	change, err := s.bareChange(step, seq)
	if err != nil {
		return -1, err
	}
	fd, _, err := s.openVersion(change)
	return fd, err
}

func (s *Store) openVersion(change *Change) (fd int, size int64, err error) {
	if change.Content != Kept {
		return -1, 0, ErrNotFound
	}
	if change.Pooled != nil {
		return -1, 0, errPooled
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

// Close releases the descriptor.
func (c *Content) Close() { unix.Close(c.fd) }

func (c *Content) pooled() pool.Reader { return pool.Reader{Index: c.index, FD: c.fd} }

// Check fails with [io.ErrUnexpectedEOF] if there are fewer than size bytes, and with another error if they are known to be damaged.
func (c *Content) Check(size int64) error {
	if c.index == nil {
		stat, err := disk.StatFD(c.fd)
		if err == nil && stat.Size < size {
			err = io.ErrUnexpectedEOF
		}
		return err
	}
	if c.index.Entry.Size < size {
		return io.ErrUnexpectedEOF
	}
	sum, err := c.pooled().PresentSum(true) // before anything is written from it
	if err == nil && sum != c.index.Sum {
		err = pool.ErrDamaged
	}
	return err
}

// Fill fills buffer with the bytes from offset on, or fails.
func (c *Content) Fill(buffer []byte, offset int64) error {
	if c.index == nil {
		return disk.ReadAt(c.fd, buffer, offset)
	}
	return c.pooled().ReadAt(buffer, offset)
}

// CopyTo fills the empty file dst with the first size bytes.
func (c *Content) CopyTo(dst int, size int64) error {
	if c.index == nil {
		return disk.Copy(dst, c.fd, size)
	}
	return c.pooled().CopyTo(dst, size)
}

// NextData returns offset, or if a hole is known to be there, its end.
func (c *Content) NextData(offset int64) int64 {
	if c.index == nil {
		return disk.NextData(c.fd, offset)
	}
	return c.index.NextData(offset)
}

// NextHole returns offset, or if data is there, its end as far as that is known.
func (c *Content) NextHole(offset int64) int64 {
	if c.index == nil {
		return disk.NextHole(c.fd, offset)
	}
	return c.index.NextHole(offset)
}

// SameStart reports whether both begin with the same size bytes. What cannot be read differs.
// Where both have a hole, nothing is read.
func (c *Content) SameStart(other *Content, size int64) bool {
	const chunk = 128 << 10
	a, b := make([]byte, min(size, chunk)), make([]byte, min(size, chunk))
	for offset := int64(0); offset < size; offset += int64(len(a)) {
		if size-offset > chunk {
			// The last byte is always read, since a file that is too short seems to end in a hole.
			offset = min(c.NextData(offset), other.NextData(offset), size-1)
		}
		a, b = a[:min(size-offset, chunk)], b[:min(size-offset, chunk)]
		if c.Fill(a, offset) != nil || other.Fill(b, offset) != nil || !bytes.Equal(a, b) {
			return false
		}
	}
	return true
}
