package disk

import "golang.org/x/sys/unix"

// Flags for [Rename].
const (
	NoReplace = unix.RENAME_NOREPLACE
	Exchange  = unix.RENAME_EXCHANGE
)

func rename(from, to Place, flags uint) error {
	return unix.Renameat2(from.Dir, from.Name, to.Dir, to.Name, flags)
}

// Link gives the file behind fd a name.
func Link(fd int, at Place) error {
	return unix.Linkat(unix.AT_FDCWD, FDPath(fd), at.Dir, at.Name, unix.AT_SYMLINK_FOLLOW)
}
