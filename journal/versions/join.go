package versions

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/versions/internal/pack"
)

// Another store's versions become this one's in three moves. Each can be made again after a kill, and nothing else may be at work.

// A Shift is what the numbers of those versions rise by.
type Shift struct{ Step, Seq uint64 }

func (by Shift) apply(key Key) Key {
	key.Step, key.Seq = key.Step+by.Step, key.Seq+by.Seq
	return key
}

// CopyChunks does all that takes room: it copies the bytes of the other's packs, which no version needs yet.
// It also fails for whatever would stop the later moves.
func (s *Store) CopyChunks(ctx context.Context, other *Store, progress func(done, all int)) error {
	if other.Pooled() {
		return errors.New("not all of its big files' versions are converted")
	}
	if err := other.EachLoose(func(Key) {}); err != nil {
		return err
	}
	return s.packs.CopyChunks(ctx, other.packs, progress)
}

// CopyPacked makes the other's packed versions of those bytes.
func (s *Store) CopyPacked(ctx context.Context, other *Store, by Shift) error {
	return s.packs.CopyVersions(ctx, other.packs, func(key pack.Key) pack.Key { return by.apply(keyOf(key)).packed() })
}

// TakeLoose moves the loose versions here from the store behind a descriptor. makeRoom comes before each, for its folder.
func (s *Store) TakeLoose(store int, by Shift, makeRoom func() error) error {
	dir, err := enter(store, quarantineName, false)
	if disk.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(dir)
	other := &Store{dir: dir}
	steps, _, err := other.looseSteps()
	for i := 0; i < len(steps) && err == nil; i++ {
		// They are listed first, since a listing may skip names while others leave.
		var keys []Key
		err = other.eachNamed(steps[i], func(key Key, _ string) error {
			if key != (Key{}) {
				keys = append(keys, key)
			}
			return nil
		})
		for _, key := range keys {
			if err = errors.Join(err, makeRoom(), fault.At("take loose")); err != nil {
				return err
			}
			err = other.at(key, false, func(dir int, name string) error { return s.Move(by.apply(key), disk.Place{Dir: dir, Name: name}) })
		}
	}
	return errors.Join(err, s.Commit())
}
