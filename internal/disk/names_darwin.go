package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Flags for [Rename].
const (
	NoReplace = unix.RENAME_EXCL
	Exchange  = unix.RENAME_SWAP
)

// rename reports a flag that the file system lacks as Linux does.
func rename(from, to Place, flags uint) error {
	err := unix.RenameatxNp(from.Dir, from.Name, to.Dir, to.Name, uint32(flags))
	if errors.Is(err, unix.ENOTSUP) {
		return unix.EINVAL
	}
	return err
}

// Link gives the file behind fd, which must have a name, one more.
func Link(fd int, at Place) error {
	path, err := PathOf(fd)
	if err != nil {
		return err
	}
	if err = unix.Linkat(unix.AT_FDCWD, path, at.Dir, at.Name, 0); errors.Is(err, unix.ENOTSUP) {
		return unix.EPERM // what Linux says of a file system without links
	}
	return err
}
