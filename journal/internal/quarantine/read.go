package quarantine

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// Read opens a version that is a regular file of the caller's own, and readable as it is.
// That takes half the calls of going through [Quarantine.Find], which serves for all others.
func (q *Quarantine) Read(key Key) (fd int, stat disk.Stat, err error) {
	err = q.at(key, false, func(dir int, name string) error {
		if stat, err = disk.StatAt(dir, name); err != nil {
			return err
		}
		if !stat.IsRegular() {
			return unix.EINVAL
		}
		fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC|disk.KeepAtime, 0)
		return err
	})
	return fd, stat, err
}
