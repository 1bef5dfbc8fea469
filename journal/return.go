package journal

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/schema"
)

// errStays has the number with which a file system asks for a copy in place of a move.
var errStays = unix.EXDEV

// Returnable reports whether the change deleted a file so large that bringing it back should not copy it.
func (c *Change) Returnable() bool {
	return c.Op == OpDelete && c.Content == Kept && c.Before.IsRegular() && c.Before.Links == 1 && c.Before.Perm()&0o400 != 0 &&
		min(c.Before.Size, c.Before.Blocks*512) >= returnedSize
}

// MoveBack moves the version of a [Change.Returnable] change out of the quarantine, to a free
// place. It then is a file like any other, and is kept again before it changes.
func (r Recorder) MoveBack(step StepID, seq uint64, at disk.Place) error {
	s := r.Store
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	deleted, err := s.change(step, seq)
	if err != nil {
		return err
	}
	// The holds of a call that is still open are settled against their versions.
	if !deleted.Returnable() || deleted.Held && schema.Has(s.db, holdKey(step)) {
		return errStays
	}
	version, err := s.describeVersion(deleted.version())
	if err != nil {
		return err
	}
	if !version.SameAs(deleted.Before) || version.Links != 1 {
		return errStays
	}
	created := r.change(OpCreate, at.Path)
	created.Type, created.After = unix.S_IFREG, &Outcome{Stat: version.Stat}
	if created.Parent, err = folderTime(at); err != nil {
		return err
	}
	if err := s.space.SecureFolder(); err != nil {
		return &KeepError{err}
	}
	err = s.perform(created, effect{act: func() error {
		return s.moveOut(deleted, &Return{Path: at.Path, Seq: created.Seq, Stat: version.Stat}, at)
	}})
	if err != nil {
		return err
	}
	if stat, err := disk.StatAt(at.Dir, at.Name); err == nil {
		s.NoteOutcome(created.ref(), stat)
	}
	return nil
}

// moveOut has the record say where the version went, durably, before it goes. If
// it never does, a recovery finds it still in the quarantine and takes that back.
func (s *Store) moveOut(deleted *Change, to *Return, at disk.Place) error {
	step, err := FindStep(s, deleted.Step)
	if err != nil {
		return err
	}
	release, err := s.keepUnsettled(deleted.Step)
	if err != nil {
		return err
	}
	returned := *deleted
	returned.Content, returned.Return = Returned, to
	if err = s.write(returned.writes(step.Kind)...); err == nil {
		err = errors.Join(s.db.Sync(), fault.At("return"))
	}
	if err == nil {
		err = s.versions.MoveOut(deleted.version(), at)
	}
	if err != nil {
		if s.write(deleted.writes(step.Kind)...) == nil {
			release()
		}
		return err
	}
	// Nothing may fail from here on. If the total is not corrected now, the next Open recounts it.
	if s.update(deleted.Step, func(step *Step) { step.Bytes -= deleted.heldBytes() }) == nil {
		release()
	}
	return nil
}
