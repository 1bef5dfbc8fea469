package pack

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/journal/internal/fault"
)

// What comes from a store that joins this one takes the place of as much there, so it may have the reserve.
func (s *Store) newJoiner() *Writer { return s.openWriter(context.Background(), s.Lend) }

// CheckAccess fails if a pack may not be read. Damage is no failure.
func (s *Store) CheckAccess() error {
	files, err := s.files()
	for _, pack := range files {
		if err := s.withFile(pack, func(int) error { return nil }); err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return err
}

// CopyVersions gives this store the versions of another, under new keys. They last once it returns, and can be read after [Store.TakeChunks].
func (s *Store) CopyVersions(other *Store, rekey func(Key) Key) error {
	const most = 1 << 12 // in one pack
	w := s.newJoiner()
	defer w.Close()
	err := other.eachVersion(func(record *versionRecord) error {
		record.Key = rekey(record.Key)
		if _, err := s.Describe(record.Key); err == nil {
			return nil
		}
		if w.describe(record.Description); len(w.open.versions) < most {
			return nil
		}
		return w.Commit()
	})
	if err != nil {
		return err
	}
	return errors.Join(w.Commit(), s.Sync())
}

// TakeChunks moves here the sound chunks from another store's folder of packs, unless this one has them. It copies
// frames as they are, and removes each pack after its copy is on disk, so it needs room for only one.
func (s *Store) TakeChunks(folder int, progress func(done, all int)) error {
	other := New(Options{Folder: folder})
	files, err := other.files()
	if len(files) == 0 || err != nil {
		return err
	}
	if err := s.Owe(false); err != nil { // no version may need some of them
		return err
	}
	w := s.newJoiner()
	defer w.Close()
	lacks := func(head chunkHead) bool { return !w.fresh[head.id] && w.probe.check(head.id) != nil }
	var buffer []byte
	for i, pack := range files {
		progress(i, len(files))
		found, err := other.readPack(pack, &buffer)
		for _, f := range found.frames {
			if err == nil && slices.ContainsFunc(f.chunks, lacks) {
				for _, head := range f.chunks {
					w.fresh[head.id] = true
				}
				err = w.write(f)
			}
		}
		if err != nil {
			return err
		}
		if err := errors.Join(w.Commit(), fault.At("take pack")); err != nil {
			return err
		}
		// Freed blocks cannot be used again until the file system has committed.
		if err := errors.Join(unix.Unlinkat(folder, fileName(pack), 0), s.SyncInOrder(folder)); err != nil {
			return err
		}
	}
	return nil
}
