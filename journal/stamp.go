package journal

import (
	"time"

	"guardfs/internal/disk"
)

// A delete is one rename, so a version has no hash until it is packed. Until then its change time is the
// evidence, since no program can put that back. Whatever handles the whole store moves it too, and does no
// harm: a copy, a backup, chown -R. The store's witness tells the two apart.

// arrivalTime is how long after its record a version may arrive, with no need to note when it did.
const arrivalTime = 2 * time.Millisecond

// arrivedBy returns the latest change time that the change's version can have, untouched.
func (c *Change) arrivedBy() time.Time {
	if c.Arrived != nil {
		return c.Arrived.Time()
	}
	return c.Time.Time().Add(arrivalTime)
}

// digestOf is never 0.
func digestOf(witness *disk.Stat) uint32 {
	return uint32(witness.Ctime.Time().UnixNano()^int64(witness.ID.Inode))<<1 | 1
}

// stamp makes the change time of the change's version evidence from now on.
// It cannot be for a file that has other names, or that takes a loan to read, and waits for one that has yet to move from an annex.
func (s *Store) stamp(change *Change) {
	change.Witness, change.Arrived = 0, nil
	if s.frozen || change.Content != Kept || change.Linked || !change.Before.IsRegular() || change.Before.Perm()&0o400 == 0 {
		return
	}
	if witness, err := s.dir.Witness(); err == nil {
		change.Witness = digestOf(&witness)
	}
}

// noteArrival looks at a version that has arrived, and reports whether its record has to say when. It seldom
// has to, unless the version is a copy, or the file system has a clock of its own.
func (s *Store) noteArrival(change *Change) (noted bool) {
	if change.Witness == 0 {
		return false
	}
	version, err := s.versions.StatLoose(change.version())
	if err != nil {
		return false // it is packed already
	}
	const coarsestTick = 20 * time.Millisecond
	if ahead := change.arrivedBy().Sub(version.Ctime.Time()); ahead >= 0 && ahead < coarsestTick {
		return false
	}
	change.Arrived = &version.Ctime
	return true
}

// accept makes a loose version the one that the change kept, as it is now.
func (s *Store) accept(change *Change, version *disk.Entry) {
	change.Content, change.Before = Kept, version
	s.stamp(change)
	change.Arrived = &version.Ctime
}

// altered reports whether a loose version is not what its change kept.
func (s *Store) altered(change *Change, version *disk.Stat) bool {
	if version.Type() != change.Before.Type() || version.Size != change.Before.Size {
		return true
	}
	witness, err := s.dir.Witness()
	if err != nil || !version.IsRegular() {
		return false
	}
	if change.Witness == digestOf(&witness) {
		if !s.touched(change, version) {
			return false
		}
		if born := s.versions.FolderBirth(uint64(change.Step)); !born.Time().After(change.arrivedBy()) {
			return true // and its folder is no copy from a backup either
		}
	}
	// Only the modification time is left, and not even that after a copy that gave every file a new one.
	return !witness.Mtime.Time().After(change.Time.Time()) && !isRounded(version.Mtime, change.Before.Mtime)
}

// touched reports whether a version's change time is later than its record allows.
func (s *Store) touched(change *Change, version *disk.Stat) bool {
	if packedThisInstant := version.Links == 0; packedThisInstant || !version.Ctime.Time().After(change.arrivedBy()) {
		return false
	}
	// The record may have been read before the version had arrived.
	s.mu.Lock()
	_, arriving := s.inFlight[change.Seq]
	s.mu.Unlock()
	newest, err := s.bareChange(change.Step, change.Seq)
	return !arriving && (err != nil || version.Ctime.Time().After(newest.arrivedBy()))
}

// isRounded reports whether a time is the exact one, as far as an archive or a coarser file system keeps it.
func isRounded(kept, exact disk.Time) bool {
	unit := 2 * time.Second
	if kept.Nsec != 0 {
		for unit = 1; time.Duration(kept.Nsec)%(10*unit) == 0; {
			unit *= 10
		}
	}
	return kept.Time().Sub(exact.Time()).Abs() < unit
}
