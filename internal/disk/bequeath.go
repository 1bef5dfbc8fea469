package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Bequeath gives a file the owner of its folder, if this process is root and that is another user.
// One with other links stays as it is, since those may be anywhere.
func Bequeath(at Place) {
	if os.Geteuid() != 0 {
		return
	}
	folder, err := StatFD(at.Dir)
	if err != nil || folder.UID == 0 {
		return
	}
	fd, err := at.Open()
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if stat, err := StatFD(fd); err == nil && stat.UID != folder.UID && (stat.IsDir() || stat.Links == 1) {
		_ = chown(fd, int(folder.UID), int(folder.GID)) // a file system that refuses has no owners to shut out
	}
}
