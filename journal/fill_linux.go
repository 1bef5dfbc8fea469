package journal

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// dress is [disk.Apply] for a file that is open for writing, and looked like made when it was empty.
// Most need only a mode and times, which such a descriptor takes without a path through /proc.
func dress(fd int, made *disk.Stat, entry *disk.Entry) error {
	if made.UID == entry.UID && made.GID == entry.GID && len(entry.Xattrs) == 0 {
		times := []unix.Timespec{entry.Atime.Timespec(), entry.Mtime.Timespec()}
		if size, err := unix.Flistxattr(fd, nil); err == nil && size == 0 &&
			unix.Fchmod(fd, entry.Perm()) == nil && unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH) == nil {
			return nil
		}
	}
	return disk.Apply(fd, entry)
}
