package journal

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/quarantine"
	"guardfs/journal/internal/space"
)

// cannotWrite reports whether a failure to open a store leaves hope of reading it.
func cannotWrite(err error) bool {
	return errors.Is(err, unix.EROFS) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)
}

// openFrozen opens a store that cannot be written to, which is when it is needed most. The journal is
// copied to memory, and there gets what opening always does. After that, every change fails for this cause.
func (s *Store) openFrozen(workspace int, cause error) (err error) {
	s.frozen = true
	if _, err := s.enter(workspace, false); err != nil {
		return err
	}
	if err := s.takeLock(unix.O_RDONLY | unix.O_NONBLOCK); err != nil && !disk.Absent(err) {
		return err
	}
	s.space = space.New(s.dir, s.path(journalFolder))
	if s.versions, err = quarantine.OpenFrozen(s.dir); err != nil {
		return cause
	}
	_, noMarker := disk.StatAt(s.dir, openMarker)
	err = s.copyJournal(kv.Copy, noMarker == nil)
	if errors.Is(err, ErrDamaged) {
		// No repair can be run, and a disk that has failed is often both. So it is made in memory, each time.
		s.rebuilt = true
		var v *salvage
		if v, err = s.newSalvage(); err == nil {
			err = s.copyJournal(v.run, true)
		}
	}
	if err != nil {
		return err
	}
	_ = s.ResolveHolds() // they stay as they are
	err = s.Sync()
	s.refusal = fmt.Errorf("the history can only be read (%w); `guardfs restore --to DIR` brings files back to another disk", cause)
	return err
}

func (s *Store) copyJournal(edit kv.Edit, crashed bool) error {
	db, err := kv.OpenInMemory(s.path(journalFolder), edit, indexFolders)
	if err != nil {
		return err
	}
	if s.db != nil {
		_ = s.db.Close() // it is in memory
	}
	s.use(db)
	return s.readMark(crashed)
}

// Salvaged reports whether the journal is damaged, and what is read is only what is left of it.
func (s *Store) Salvaged() bool { return s.frozen && s.rebuilt }
