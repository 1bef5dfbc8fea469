package compare

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// A Side is a file before the changes, or after them. It holds nothing open, so it outlives the journal that it came from.
type Side struct {
	Path string
	Mode uint32 // its type and permission bits
	Size int64
	// By is the change that took the file from there, or left it so, if one did.
	By *journal.Change

	// Its bytes are those that earlier had before the changes, or else those at the first mark that leads anywhere.
	earlier *rewind.File
	marks   []locate.Mark
	// crashed means that the marks may lag behind what the changes did.
	crashed bool
}

// Type returns the S_IFMT bits.
func (s *Side) Type() uint32 { return s.Mode & unix.S_IFMT }

// Perm returns the permission, set-id and sticky bits.
func (s *Side) Perm() uint32 { return s.Mode &^ unix.S_IFMT }

func (s *Side) at(path string) *Side {
	moved := *s
	moved.Path = path
	return &moved
}

// Length returns the size, or 0 for a folder and where there is no side.
func (s *Side) Length() int64 {
	if s == nil || s.Type() == unix.S_IFDIR {
		return 0
	}
	return s.Size
}

// content returns the bytes of a regular file or the target of a symlink. Its error says why they cannot be had.
func (s *Side) content(memo *locate.Memo) ([]byte, error) {
	if s == nil {
		return nil, nil
	}
	if s.earlier != nil && s.Type() == unix.S_IFLNK && s.earlier.Source.Content != journal.Purged {
		return []byte(s.earlier.Was.Target), nil
	}
	if s.Size == 0 && !s.crashed && (s.earlier != nil || len(s.marks) > 0) {
		return nil, nil
	}
	// A file in the workspace may be written to between finding it and reading it. It has a version by then.
	j := memo.Journal
	for range 3 {
		began := time.Now()
		source, err := s.locate(memo)
		if err != nil { // what the memo says may be out of date
			source, err = s.locate(j)
		}
		if err != nil {
			return nil, err
		}
		content, err := s.read(j, source)
		if source.Version != nil {
			return content, err
		}
		if stat, statErr := disk.StatPath(j.Root(), source.Path); statErr == nil && stat.Ctime.Time().Before(began.Add(-time.Second)) {
			return content, err
		}
		if again, againErr := s.locate(j); againErr == nil && again == source {
			return content, err
		}
		memo.Forget()
	}
	return nil, errors.New("it keeps changing; try again when it is at rest")
}

func (s *Side) locate(j locate.Journal) (source locate.Source, err error) {
	problem := "how it was left is not on record"
	if s.earlier != nil {
		source, problem = locate.Earlier(j, s.earlier)
	}
	for _, mark := range s.marks {
		if source, problem = locate.Later(j, mark); problem == "" {
			break
		}
	}
	switch {
	case problem == "":
		return source, nil
	case s.crashed:
		problem = "a crash kept how it was left off the record"
	}
	return source, errors.New(problem)
}

func (s *Side) read(j locate.Journal, source locate.Source) ([]byte, error) {
	if s.Type() == unix.S_IFLNK {
		target, err := source.Target(j)
		return []byte(target), err
	}
	bytes, err := source.Read(j, s.Size)
	switch {
	case err == nil:
		return bytes, nil
	case errors.Is(err, unix.EACCES):
		return nil, errors.New("you may not read it; its owner or root can")
	case source.Version != nil:
		return nil, fmt.Errorf("its version cannot be read (%w); run `guardfs fsck`", err)
	}
	return nil, fmt.Errorf("it cannot be read (%w)", err)
}
