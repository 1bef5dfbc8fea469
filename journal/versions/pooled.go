package versions

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/versions/internal/pool"
)

// ErrDamaged means that a pooled version is not as it was written.
var ErrDamaged = pool.ErrDamaged

// A big file that changes in place is kept as an index in the quarantine, and blocks in a pool.

// WantsPool reports whether a file's version is better pooled than copied.
func (s *Store) WantsPool(file *disk.Stat) bool {
	return file.IsRegular() && file.Space() >= PooledSize && (AlwaysPool || !s.reflinks())
}

// reflinks reports whether the file system shares the blocks of a copy by itself, and so without reading them.
func (s *Store) reflinks() bool {
	s.reflinkProbe.Do(func() {
		var files [2]int
		for i := range files {
			var err error
			if files[i], err = s.Scratch(); err != nil {
				return
			}
			defer unix.Close(files[i])
		}
		s.hasReflinks = disk.Clone(files[0], files[1]) == nil
	})
	return s.hasReflinks
}

// Pool makes a version from a regular file, open as src. It shares blocks with the previous
// one, if that is given and can be read. The blocks are on disk before their index has a name.
func (s *Store) Pool(key Key, src int, entry *disk.Entry, previous *Key) (*Pooled, error) {
	s.pooling.RLock()
	defer s.pooling.RUnlock()
	var earlier *pool.Index
	if previous != nil {
		earlier, _, _ = s.readIndex(*previous)
	}
	index, err := s.pools.Add(src, entry, earlier, s.spend)
	if err != nil {
		return &Pooled{}, err
	}
	data := index.Encode()
	pooled := pooledAs(index, int64(len(data)))
	if err = s.spend(pooled.Bytes); err == nil {
		err = s.write(key, data)
	}
	return pooled, err
}

// DescribePooled returns what a pooled version says of itself, and when it was made.
func (s *Store) DescribePooled(key Key) (*disk.Entry, *Pooled, disk.Time, error) {
	index, stat, err := s.readIndex(key)
	if err != nil {
		return nil, nil, disk.Time{}, err
	}
	return &index.Entry, pooledAs(index, stat.Size), stat.Mtime, nil
}

// An Effort says how hard [Store.PresentSum] looks.
type Effort int

// The efforts.
const (
	TrustIndex Effort = iota // after a crash, which cannot have changed blocks that were synced
	TrustSeal
	ReadBlocks
)

// PresentSum returns the sum that a pooled version's blocks have now.
func (s *Store) PresentSum(key Key, effort Effort) (uint32, error) {
	index, _, err := s.readIndex(key)
	if err != nil {
		return 0, err
	}
	fd, err := s.pools.Open(index.Pool)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	if effort == TrustIndex {
		return index.Sum, nil
	}
	return pool.Reader{Index: index, FD: fd}.PresentSum(effort == ReadBlocks)
}

// PoolBytes returns the disk space that the pools take.
func (s *Store) PoolBytes() (int64, error) { return s.pools.Bytes() }

func pooledAs(index *pool.Index, size int64) *Pooled {
	const block = 4096
	return &Pooled{Pool: index.Pool, Sum: index.Sum, Bytes: (size + block - 1) / block * block}
}

// readIndex also describes the file that holds the index.
func (s *Store) readIndex(key Key) (*pool.Index, disk.Stat, error) {
	fd, stat, err := s.Read(key)
	if errors.Is(err, errNotRegular) {
		err = ErrDamaged
	}
	if err != nil {
		return nil, stat, err
	}
	defer unix.Close(fd)
	index, err := pool.ReadIndex(fd)
	return index, stat, err
}
