package journal

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/pool"
	"guardfs/journal/internal/quarantine"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions"
	"guardfs/policy"
)

// A big file that changes in place is kept as an index in the quarantine, and blocks in a pool.

// A versionRef names the change that made a file's newest pooled version. It is only
// a hint: one that is wrong or missing costs a full copy, and nothing else.
type versionRef struct {
	Step StepID `cbor:"1,keyasint"`
	Seq  uint64 `cbor:"2,keyasint"`
}

func (s *Store) pools() pool.Folder { return pool.Folder(s.dir) }

// wantsPool reports whether a change's version is better pooled than copied.
func (s *Store) wantsPool(change *Change) bool {
	before := change.Before
	big := before.IsRegular() && min(before.Size, before.Blocks*512) >= pooledSize
	return big && !policy.IsGitIndex(change.Path) && (alwaysPool || !s.reflinks())
}

// reflinks reports whether the file system shares the blocks of a copy by itself, and so without reading them.
func (s *Store) reflinks() bool {
	s.reflinkProbe.Do(func() {
		var files [2]int
		for i := range files {
			var err error
			if files[i], err = s.versions.Scratch(); err != nil {
				return
			}
			defer unix.Close(files[i])
		}
		s.hasReflinks = disk.Clone(files[0], files[1]) == nil
	})
	return s.hasReflinks
}

// poolVersion keeps the file behind fd. The blocks are on disk before their index has a name.
func (s *Store) poolVersion(change *Change, fd int) error {
	change.Pooled = &versions.Pooled{}
	readable, err := s.openToCopy(fd, change.Path)
	if err != nil {
		return err
	}
	defer unix.Close(readable)
	s.pooling.RLock()
	defer s.pooling.RUnlock()
	index, err := s.pools().Add(readable, change.Before, s.newestIndex(change.Before.ID), s.space.Spend)
	if err != nil {
		return err
	}
	data := index.Encode()
	change.Pooled = pooledAs(index, int64(len(data)))
	if err := s.space.Spend(change.Pooled.Bytes); err != nil {
		return err
	}
	if err := s.versions.Write(change.version(), data); err != nil {
		return err
	}
	return s.write(change.asNewest())
}

func pooledAs(index *pool.Index, size int64) *versions.Pooled {
	const block = 4096
	return &versions.Pooled{Pool: index.Pool, Sum: index.Sum, Bytes: (size + block - 1) / block * block}
}

func (c *Change) asNewest() kv.Write {
	return schema.Put(newestKey(c.Before.ID), versionRef{c.Step, c.Seq})
}

// isNewest reports whether the file's next version would be compared with that of this change.
func (s *Store) isNewest(change *Change) bool {
	ref, err := schema.Get[versionRef](s.db, newestKey(change.Before.ID))
	return err == nil && ref.Seq == change.Seq
}

// newestIndex returns the file's newest pooled version, or nil.
func (s *Store) newestIndex(file disk.ID) *pool.Index {
	ref, err := schema.Get[versionRef](s.db, newestKey(file))
	if err != nil {
		return nil
	}
	change, err := s.change(ref.Step, ref.Seq)
	if err != nil || change.Pooled == nil {
		return nil
	}
	index, _, _ := s.readIndex(change.version())
	return index
}

// readIndex also describes the file that holds the index.
func (s *Store) readIndex(key quarantine.Key) (*pool.Index, disk.Stat, error) {
	fd, stat, err := s.openIndex(key)
	if err != nil {
		return nil, stat, err
	}
	defer unix.Close(fd)
	index, err := pool.ReadIndex(fd)
	return index, stat, err
}

func (s *Store) openIndex(key quarantine.Key) (fd int, stat disk.Stat, err error) {
	handle, err := s.versions.Find(key)
	if err != nil {
		return -1, stat, err
	}
	defer unix.Close(handle)
	if stat, err = disk.StatFD(handle); err != nil {
		return -1, stat, err
	}
	if !stat.IsRegular() {
		return -1, stat, pool.ErrDamaged
	}
	fd, err = s.openToCopy(handle, "")
	return fd, stat, err
}
