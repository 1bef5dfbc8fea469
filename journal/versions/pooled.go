package versions

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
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

// A block of a pool lives as long as any index in the quarantine names it. The records have
// no say in that, so no mistake in them can cost a block.

// census counts the blocks of every index, in the given order. It returns, by each
// one's key, the size of the blocks which none before it has.
func (s *Store) census(order func(a, b Key) int) (*pool.Census, map[Key]int64, error) {
	census, err := s.pools.Census()
	if err != nil || census.Empty() {
		return census, nil, err
	}
	steps, _, err := s.Steps()
	if err != nil {
		return nil, nil, err
	}
	var keys []Key
	for _, step := range steps {
		versions, _, err := s.Versions(step)
		if err != nil {
			return nil, nil, err
		}
		for _, key := range versions {
			if key.Cause == Indexed {
				keys = append(keys, key)
			}
		}
	}
	shares := map[Key]int64{}
	slices.SortFunc(keys, order)
	for _, key := range keys {
		index, _, err := s.readIndex(key)
		if disk.Absent(err) {
			continue // its change was retracted meanwhile
		} else if err != nil {
			return nil, nil, fmt.Errorf("no blocks of big files are freed while version %d cannot be read (%w); run `guardfs fsck`", key.Seq, err)
		}
		shares[key] = census.Count(index)
	}
	return census, shares, nil
}

func newestFirst(a, b Key) int {
	return cmp.Or(cmp.Compare(b.Step, a.Step), cmp.Compare(b.Seq, a.Seq))
}

// Sweep destroys the blocks that no version needs any more.
func (s *Store) Sweep() error {
	s.pooling.Lock()
	defer s.pooling.Unlock()
	census, _, err := s.census(newestFirst)
	if err != nil || census.Empty() {
		return err
	}
	// No power cut may bring back an index whose blocks are gone.
	if err := s.Commit(); err != nil {
		return err
	}
	if err := census.Sweep(); err != nil {
		return err
	}
	return s.Commit()
}

// TrySweep is for where a failure costs only disk space, until the next sweep.
func (s *Store) TrySweep() {
	if s.frozen {
		return
	}
	if err := s.Sweep(); err != nil {
		log.Print(err)
	}
}

// Shares returns how much of the pools comes free with each version, if they go oldest first.
// If that cannot be told, nothing would be freed either.
func (s *Store) Shares() map[Key]int64 {
	_, shares, _ := s.census(newestFirst)
	return shares
}

// ShareOf returns how much of the pools only these versions need.
func (s *Store) ShareOf(doomed map[Key]bool) (bytes int64) {
	if len(doomed) == 0 {
		return 0
	}
	rank := map[bool]int{true: 1} // they come last
	_, shares, _ := s.census(func(a, b Key) int { return cmp.Compare(rank[doomed[a]], rank[doomed[b]]) })
	for key := range doomed {
		bytes += shares[key]
	}
	return bytes
}

// PooledSize is the disk space from which the versions of a file that changes in place share their
// blocks. A test that sets it wants pools on every file system.
var PooledSize, AlwaysPool = threshold("GUARDFS_POOLED_SIZE", 4<<20)

// ReturnedSize is the disk space from which a deleted file is moved back and not copied. A copy
// is safer, since the version then outlasts whatever is done to the file without the mount.
var ReturnedSize, _ = threshold("GUARDFS_RETURNED_SIZE", 256<<20)

// threshold lets a test binary, and no other, treat small files as big.
func threshold(variable string, usual int64) (size int64, set bool) {
	if size, err := strconv.ParseInt(fault.Setting(variable), 10, 64); err == nil {
		return size, true
	}
	return usual, false
}
