package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Remove is unlink or rmdir.
func Remove(at Place, isDir bool) error {
	if isDir {
		return unix.Unlinkat(at.Dir, at.Name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(at.Dir, at.Name, 0)
}

// Rename is renameat2. On a file system without NoReplace, it looks first.
func Rename(from, to Place, flags uint) error {
	err := rename(from, to, flags)
	if flags != NoReplace || !errors.Is(err, unix.EINVAL) {
		return err
	}
	if _, err := StatAt(to.Dir, to.Name); err == nil {
		return unix.EEXIST
	}
	return unix.Renameat(from.Dir, from.Name, to.Dir, to.Name)
}
