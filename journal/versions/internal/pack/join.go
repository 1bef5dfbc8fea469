package pack

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// CopyChunks stores the sound chunks of another store that this one lacks. Their frames are copied as they are, so nothing is hashed or compressed.
func (s *Store) CopyChunks(ctx context.Context, other *Store, progress func(done, all int)) error {
	records, err := other.packs()
	if len(records) == 0 || err != nil {
		return err
	}
	if err := s.Owe(false); err != nil { // they are garbage until their versions follow
		return err
	}
	w := s.NewWriter(ctx)
	defer w.Close()
	w.Sealed = w.Commit
	lacks := func(head chunkHead) bool { return !w.fresh[head.id] && w.probe.check(head.id) != nil }
	var buffer []byte
	for i, record := range records {
		progress(i, len(records))
		found, err := other.readPack(record.Pack, &buffer)
		for _, f := range found.frames {
			if err = cmp.Or(err, ctx.Err()); err == nil && slices.ContainsFunc(f.chunks, lacks) {
				for _, head := range f.chunks {
					w.fresh[head.id] = true
				}
				err = w.write(f)
			}
		}
		if err != nil {
			return err
		}
	}
	return w.Commit()
}

// CopyVersions gives this store the versions of another, under new keys. [Store.CopyChunks] comes first. They last once it returns.
func (s *Store) CopyVersions(ctx context.Context, other *Store, rekey func(Key) Key) error {
	const most = 1 << 14 // in one pack
	w := s.NewWriter(ctx)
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
