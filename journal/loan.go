package journal

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// A loan is the record of a file whose mode is not its own for a moment.
type loan struct {
	Path string  `cbor:"1,keyasint"`
	ID   disk.ID `cbor:"2,keyasint"`
	Mode uint32  `cbor:"3,keyasint"`
	Lent uint32  `cbor:"4,keyasint"`
}

// Lend runs use while the file behind fd has these permission bits for its owner.
//
// A process may hold a file open that its mode no longer lets anyone open, and
// the mount must go on serving it; and a file that its owner cannot read must
// still be kept. If the file is someone else's, the error is EACCES.
func (s *Store) Lend(fd int, path string, bits uint32, use func() error) error {
	s.loans.Lock()
	defer s.loans.Unlock()
	stat, err := disk.StatFD(fd)
	if err != nil {
		return err
	}
	if int(stat.UID) != unix.Geteuid() {
		return unix.EACCES
	}
	record := loan{Path: path, ID: stat.ID, Mode: stat.Perm(), Lent: stat.Perm() | bits}
	if err := s.write(schema.Put(schema.Key(schema.LoanTag), record)); err != nil {
		return err
	}
	if err = disk.Chmod(fd, record.Lent); err == nil {
		_ = fault.At("lent")
		err = use()
		if err := disk.Chmod(fd, record.Mode); err != nil {
			return err
		}
		s.noteRepaid(fd, &stat)
	}
	_ = s.write(kv.Write{Key: schema.Key(schema.LoanTag)}) // a loan that was repaid is not repaid again: see repay
	return err
}

// LendFolder runs use while the owner of the folder behind fd may do anything in it. Unlike [Store.Lend], it lets use make changes.
// The caller sees to it that the folder has no other such loan, and that its mode is not changed meanwhile.
func (s *Store) LendFolder(fd int, path string, use func()) error {
	stat, err := s.Stat(fd, "")
	if err != nil {
		return err
	}
	record, at := loan{Path: path, ID: stat.ID, Mode: stat.Perm(), Lent: stat.Perm() | 0o700}, schema.Key(schema.LoanTag, stat.ID.Inode)
	if err := s.write(schema.Put(at, record)); err != nil {
		return err
	}
	s.loans.Lock()
	if s.lentFolders == nil {
		s.lentFolders = map[disk.ID]uint32{}
	}
	s.lentFolders[stat.ID] = stat.Mode
	err = disk.Chmod(fd, record.Lent)
	s.loans.Unlock()
	if err == nil {
		use()
	}
	s.loans.Lock()
	defer s.loans.Unlock()
	delete(s.lentFolders, stat.ID)
	if err := errors.Join(err, disk.Chmod(fd, record.Mode)); err != nil {
		return err
	}
	_ = s.write(kv.Write{Key: at})
	return nil
}

// A ctimeShift is how far loans have moved a file's change time.
type ctimeShift struct{ from, to disk.Time }

func (s *Store) noteRepaid(fd int, before *disk.Stat) {
	const most = 4096
	if s.shifts == nil || len(s.shifts) > most {
		s.shifts = map[disk.ID]ctimeShift{}
	}
	if after, err := disk.StatFD(fd); err == nil {
		s.hideLoans(before)
		s.shifts[before.ID] = ctimeShift{from: before.Ctime, to: after.Ctime}
	}
}

func (s *Store) hideLoans(stat *disk.Stat) {
	if shift, ok := s.shifts[stat.ID]; ok && shift.to == stat.Ctime {
		stat.Ctime = shift.from
	}
	if mode, ok := s.lentFolders[stat.ID]; ok {
		stat.Mode = mode
	}
}

// Stat describes a name in a folder, or with no name the file behind fd, as if no loan had been made.
func (s *Store) Stat(fd int, name string) (stat disk.Stat, err error) {
	s.loans.RLock()
	defer s.loans.RUnlock()
	if name == "" {
		stat, err = disk.StatFD(fd)
	} else {
		stat, err = disk.StatAt(fd, name)
	}
	s.hideLoans(&stat)
	return stat, err
}

// SetMode runs a change of mode at a moment when no loan would overwrite it.
func (s *Store) SetMode(change func() error) error {
	s.loans.RLock()
	defer s.loans.RUnlock()
	return change()
}

// openToCopy opens a file for reading, and leaves its access time alone where it may.
func (s *Store) openToCopy(fd int, path string) (int, error) {
	opened, err := s.Reopen(fd, path, unix.O_RDONLY|disk.KeepAtime)
	if errors.Is(err, unix.EPERM) {
		return s.Reopen(fd, path, unix.O_RDONLY)
	}
	return opened, err
}

// Reopen is [disk.Reopen], with a loan if the file's mode forbids it.
func (s *Store) Reopen(fd int, path string, flags int) (int, error) {
	opened, err := disk.Reopen(fd, flags)
	if !errors.Is(err, unix.EACCES) {
		return opened, err
	}
	err = s.Lend(fd, path, 0o600, func() (err error) {
		opened, err = disk.Reopen(fd, flags)
		return err
	})
	return opened, err
}

// repayLoans gives their modes back to the files that a crash caught in a loan.
func (s *Store) repayLoans() error {
	var repaid []kv.Write
	err := s.db.Scan(kv.Range{Prefix: schema.Key(schema.LoanTag)}, func(at, value []byte) error {
		record, err := schema.Decode[loan](value)
		if err != nil {
			return err
		}
		repaid = append(repaid, kv.Write{Key: bytes.Clone(at)})
		return s.repay(record)
	})
	if err != nil || len(repaid) == 0 {
		return err
	}
	return s.write(repaid...)
}

func (s *Store) repay(record loan) error {
	if !disk.IsLocal(record.Path) {
		return fmt.Errorf("%w: a loan names a path outside the workspace", ErrDamaged)
	}
	if fd, err := disk.OpenPath(s.root, record.Path); err == nil {
		defer unix.Close(fd)
		if stat, err := disk.StatFD(fd); err == nil && stat.ID == record.ID && stat.Perm() == record.Lent {
			return disk.Chmod(fd, record.Mode)
		}
	}
	return nil
}
