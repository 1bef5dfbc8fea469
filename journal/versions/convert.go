package versions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/versions/internal/format1"
	"guardfs/journal/versions/internal/pack"
)

// A store that began in format 1 may still have pooled versions. Until they are converted, they pass for packed ones.

// FormerHintTag starts keys that a journal of format 1 has, and that nothing reads.
const FormerHintTag = format1.HintTag

// A pooled is a version's index. That is nil if it is damaged.
type pooled struct {
	*format1.Index
	key  Key
	kept disk.Time
}

func (k Key) ofIndex() Key {
	k.Cause = format1.Cause
	return k
}

// standsFor returns the version that a name in the quarantine is, or is the index of. With no pools, an index is none.
func (s *Store) standsFor(named Key) Key {
	if named.Cause != format1.Cause {
		return named
	} else if !s.pools.Remain() {
		return Key{}
	}
	named.Cause = Overwritten
	return named
}

// findPooled fails with ENOENT if the version is not pooled.
func (s *Store) findPooled(key Key) (pooled, error) {
	if !s.pools.Remain() || key.Cause != Overwritten {
		return pooled{}, unix.ENOENT
	}
	fd, stat, err := s.read(key.ofIndex())
	if errors.Is(err, errNotRegular) {
		err = ErrDamaged
	}
	if err != nil {
		return pooled{key: key}, err
	}
	defer unix.Close(fd)
	index, err := format1.ReadIndex(fd)
	return pooled{index, key, stat.Mtime}, err
}

func (s *Store) removePooled(key Key) error {
	if !s.pools.Remain() {
		return nil
	}
	return s.removeLoose(key.ofIndex())
}

func (s *Store) openPooled(key Key) (*format1.Reader, error) {
	p, err := s.findPooled(key)
	if err != nil {
		return nil, err
	}
	return s.pools.Open(p.Index)
}

// allPooled returns each pool's versions together, oldest first.
func (s *Store) allPooled() (sound []pooled, damaged []Key, err error) {
	if !s.pools.Remain() {
		return nil, nil, nil
	}
	steps, _, err := s.looseSteps()
	for _, step := range steps {
		err = errors.Join(err, s.eachNamed(step, func(key Key, _ string) error {
			if key.Cause != format1.Cause {
				return nil
			}
			key.Cause = Overwritten
			switch p, err := s.findPooled(key); {
			case err == nil:
				sound = append(sound, p)
			case errors.Is(err, ErrDamaged):
				damaged = append(damaged, key)
			case !disk.Absent(err):
				return err
			}
			return nil
		}))
	}
	slices.SortFunc(sound, func(a, b pooled) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.key.Seq, b.key.Seq)) })
	return sound, damaged, err
}

// Pooled reports whether [Store.Convert] has anything to do.
func (s *Store) Pooled() bool { return s.pools.Remain() }

// PooledSteps returns the steps that have pooled versions, and the disk space that those would take as files.
func (s *Store) PooledSteps() (steps []uint64, unpacked int64, err error) {
	sound, _, err := s.allPooled()
	for _, p := range sound {
		steps, unpacked = append(steps, p.key.Step), unpacked+p.Entry.Blocks*512
	}
	slices.Sort(steps)
	return slices.Compact(steps), unpacked, err
}

// Convert packs the pooled versions, and removes each pool when it is done with it. It tells progress of each version, and
// returns those that are damaged. They stay, unless it mends: it then packs what has all its blocks as it is, and gives up the rest.
func (s *Store) Convert(ctx context.Context, mends bool, progress func(done, all int)) (damaged []Key, err error) {
	if s.frozen || !s.pools.Remain() {
		return nil, nil
	}
	all, damaged, err := s.allPooled()
	for i := 0; i < len(damaged) && mends && err == nil; i++ {
		err = s.removePooled(damaged[i])
	}
	for i := 0; i < len(all) && err == nil; i++ {
		progress(i, len(all))
		if err = s.convert(ctx, all[i], false); errors.Is(err, ErrDamaged) {
			if damaged = append(damaged, all[i].key); !mends {
				err = nil
			} else if err = s.convert(ctx, all[i], true); errors.Is(err, ErrDamaged) {
				err = s.removePooled(all[i].key)
			}
		}
		if err == nil && i+1 < len(all) && all[i+1].Pool != all[i].Pool {
			err = s.sweepPools(false)
		}
	}
	if err != nil {
		return damaged, err
	}
	return damaged, s.sweepPools(false)
}

// convert keeps the order that loses nothing: the pack is on disk, and in the journal's index, before the version's own index goes.
func (s *Store) convert(ctx context.Context, p pooled, trusting bool) error {
	if _, err := s.packs.Describe(p.key.packed()); disk.Absent(err) {
		reader, err := s.pools.Open(p.Index)
		if err != nil {
			return err
		}
		defer reader.Close()
		reader.Trusting = trusting
		if err := s.Add(ctx, p.key, p.kept, &p.Entry, reader); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	if err := errors.Join(s.packs.Sync(), fault.At("remove pooled")); err != nil {
		return err
	}
	return s.removePooled(p.key)
}

func (s *Store) sweepPools(exact bool) error {
	if s.frozen || !s.pools.Remain() {
		return nil
	}
	all, damaged, err := s.allPooled()
	if len(damaged) > 0 && exact {
		err = fmt.Errorf("no blocks of big files are freed while version %d cannot be read; run `guardfs fsck --repair`", damaged[0].Seq)
	}
	if len(damaged) > 0 || err != nil {
		return err
	}
	indexes := make([]*format1.Index, len(all))
	for i, p := range all {
		indexes[i] = p.Index
	}
	// No power cut may bring back an index whose blocks are gone.
	if err := s.Commit(); err != nil {
		return err
	}
	return errors.Join(s.pools.Sweep(indexes, exact), s.Commit())
}

// verifyPooled adds the pooled versions that are not whole.
func (s *Store) verifyPooled(ctx context.Context, found map[pack.Key]bool) error {
	all, damaged, err := s.allPooled()
	for i := 0; i < len(all) && err == nil; i++ {
		var reader *format1.Reader
		if reader, err = s.pools.Open(all[i].Index); err == nil {
			err = cmp.Or(ctx.Err(), reader.Check())
			reader.Close()
		}
		if errors.Is(err, ErrDamaged) {
			damaged, err = append(damaged, all[i].key), nil
		}
	}
	for _, key := range damaged {
		found[key.packed()] = true
	}
	return err
}
