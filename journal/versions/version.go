package versions

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/versions/internal/pool"
)

// A Version is the bytes of a regular file, open for reading, however they are stored.
type Version struct {
	fd    int
	index *pool.Index // set if fd is a pool
}

// OfFile takes over the descriptor of a regular file.
func OfFile(fd int) *Version { return &Version{fd: fd} }

// Pooled describes a version that is an index to blocks in a pool.
type Pooled struct {
	Pool  uint64 `cbor:"1,keyasint"`
	Sum   uint32 `cbor:"2,keyasint"` // of its blocks
	Bytes int64  `cbor:"3,keyasint"` // that the index takes
}

// A Part names one of the files that a version is stored as. A mount hands them on without knowing what they are.
type Part string

// Whole is the one part of a version that is a file as it was.
const Whole Part = ""

const indexPart, poolPart Part = "-index", "-pool"

// Parts lists them all.
var Parts = [...]Part{Whole, indexPart, poolPart}

// Assemble opens a version from the parts that it needs.
func Assemble(pooled *Pooled, open func(Part) (fd int, err error)) (*Version, error) {
	if pooled == nil {
		fd, err := open(Whole)
		if err != nil {
			return nil, err
		}
		return OfFile(fd), nil
	}
	fd, err := open(indexPart)
	if err != nil {
		return nil, err
	}
	index, err := pool.ReadIndex(fd)
	if unix.Close(fd); err != nil {
		return nil, err
	}
	if fd, err = open(poolPart); err != nil {
		return nil, err
	}
	// The record's sum is the index's, unless the person has accepted damage with `fsck --repair`.
	index.Sum = pooled.Sum
	return &Version{fd: fd, index: index}, nil
}

// SlowToOpen reports whether a reader that will come back for more should keep it open.
func (v *Version) SlowToOpen() bool { return v.index != nil }

// Close releases the descriptor.
func (v *Version) Close() { unix.Close(v.fd) }

func (v *Version) pooled() pool.Reader { return pool.Reader{Index: v.index, FD: v.fd} }

// Check fails with [io.ErrUnexpectedEOF] if there are fewer than size bytes, and with another error if they are known to be damaged.
func (v *Version) Check(size int64) error {
	if v.index == nil {
		stat, err := disk.StatFD(v.fd)
		if err == nil && stat.Size < size {
			err = io.ErrUnexpectedEOF
		}
		return err
	}
	if v.index.Entry.Size < size {
		return io.ErrUnexpectedEOF
	}
	sum, err := v.pooled().PresentSum(true) // before anything is written from it
	if err == nil && sum != v.index.Sum {
		err = pool.ErrDamaged
	}
	return err
}

// ReadFull fills buffer with the bytes from offset on, or fails.
func (v *Version) ReadFull(buffer []byte, offset int64) error {
	if v.index == nil {
		return disk.ReadAt(v.fd, buffer, offset)
	}
	return v.pooled().ReadAt(buffer, offset)
}

// CopyTo fills the empty file dst with the first size bytes.
func (v *Version) CopyTo(dst int, size int64) error {
	if v.index == nil {
		return disk.Copy(dst, v.fd, size)
	}
	return v.pooled().CopyTo(dst, size)
}

// NextData returns offset, or if a hole is known to be there, its end.
func (v *Version) NextData(offset int64) int64 {
	if v.index == nil {
		return disk.NextData(v.fd, offset)
	}
	return v.index.NextData(offset)
}

// NextHole returns offset, or if data is there, its end as far as that is known.
func (v *Version) NextHole(offset int64) int64 {
	if v.index == nil {
		return disk.NextHole(v.fd, offset)
	}
	return v.index.NextHole(offset)
}

// SameStart reports whether both begin with the same size bytes. What cannot be read differs.
// Where both have a hole, nothing is read.
func (v *Version) SameStart(other *Version, size int64) bool {
	const chunk = 128 << 10
	a, b := make([]byte, min(size, chunk)), make([]byte, min(size, chunk))
	for offset := int64(0); offset < size; offset += int64(len(a)) {
		if size-offset > chunk {
			// The last byte is always read, since a file that is too short seems to end in a hole.
			offset = min(v.NextData(offset), other.NextData(offset), size-1)
		}
		a, b = a[:min(size-offset, chunk)], b[:min(size-offset, chunk)]
		if v.ReadFull(a, offset) != nil || other.ReadFull(b, offset) != nil || !bytes.Equal(a, b) {
			return false
		}
	}
	return true
}

// Start returns the first size bytes, having checked them.
func (v *Version) Start(size int64) ([]byte, error) {
	if err := v.Check(size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	return data, v.ReadFull(data, 0)
}

var errNotRegular = fmt.Errorf("the version is not a regular file: %w", unix.EINVAL)

// Read opens the regular file that has a version's name in the quarantine.
func (s *Store) Read(key Key) (fd int, stat disk.Stat, err error) {
	err = s.at(key, false, func(dir int, name string) error {
		if stat, err = disk.StatAt(dir, name); err != nil {
			return err
		}
		if !stat.IsRegular() {
			return errNotRegular
		}
		// Most are the caller's own, and readable as they are.
		if fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC|disk.KeepAtime, 0); err == nil {
			return nil
		}
		handle, err := disk.Place{Dir: dir, Name: name}.Open()
		if err == nil {
			defer unix.Close(handle)
			fd, err = s.reopen(handle, "")
		}
		return err
	})
	return fd, stat, err
}

// OpenPart opens one of the files that a version is stored as. pooled is nil for one that is whole.
func (s *Store) OpenPart(key Key, pooled *Pooled, part Part) (fd int, stat disk.Stat, err error) {
	switch {
	case (pooled == nil) != (part == Whole):
		return -1, stat, unix.ENOENT
	case part == poolPart:
		fd, err = s.pools.Open(pooled.Pool)
		return fd, stat, err
	}
	return s.Read(key)
}
