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

// Link gives the file behind fd a name.
func Link(fd int, at Place) error {
	return unix.Linkat(unix.AT_FDCWD, FDPath(fd), at.Dir, at.Name, unix.AT_SYMLINK_FOLLOW)
}

// Rename is renameat2. On a file system without RENAME_NOREPLACE, it looks first.
func Rename(from, to Place, flags uint) error {
	err := unix.Renameat2(from.Dir, from.Name, to.Dir, to.Name, flags)
	if flags != unix.RENAME_NOREPLACE || !errors.Is(err, unix.EINVAL) {
		return err
	}
	if _, err := StatAt(to.Dir, to.Name); err == nil {
		return unix.EEXIST
	}
	return unix.Renameat(from.Dir, from.Name, to.Dir, to.Name)
}
