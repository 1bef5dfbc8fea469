package kv

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrDamaged means that the files are not as they were written.
var ErrDamaged = errors.New("the journal is damaged (the kept files are not; `guardfs fsck --repair` rebuilds it from them)")

// shortages are the errors that say something about the machine, and nothing about the database.
var shortages = []unix.Errno{unix.ENOSPC, unix.EDQUOT, unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EACCES, unix.EPERM, unix.EROFS}

// IsShortage reports whether err comes of a lack of room, descriptors, memory or rights, and so is no sign of damage.
func IsShortage(err error) bool {
	return slices.ContainsFunc(shortages, func(errno unix.Errno) bool { return errors.Is(err, errno) })
}

// withErrno gives an error back its shortage, of which badger passes on only the words.
func withErrno(err error) error {
	if err == nil {
		return nil
	}
	for _, errno := range shortages {
		if before, _, found := strings.Cut(err.Error(), errno.Error()); found {
			return fmt.Errorf("%s%w", before, errno)
		}
	}
	return err
}

// damaged calls any failure to read by that name, unless it is a shortage.
func damaged(cause error) error {
	if cause == nil || IsShortage(cause) || errors.Is(cause, ErrDamaged) {
		return cause
	}
	line, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("%w: %.200s", ErrDamaged, line)
}

// parsing runs what reads files that may hold anything. They are mapped, so one that
// is cut short or on a failing disk faults, and nonsense in one leads out of bounds.
func parsing(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = errUnreadable
		default:
			err = fmt.Errorf("%w: %v", errUnreadable, cause)
		}
	}()
	return read()
}

var errUnreadable = errors.New("it cannot be read")
