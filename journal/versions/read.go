package versions

import (
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

var errNotRegular = fmt.Errorf("the version is not a regular file: %w", unix.EINVAL)

// Read opens the regular file that has a version's name in the quarantine.
func (s *Store) Read(key Key) (fd int, stat disk.Stat, err error) {
	err = s.at(key, false, func(dir int, name string) error {
		if stat, err = disk.StatAt(dir, name); err != nil {
			return err
		}
		if !stat.IsRegular() {
			return errNotRegular
		}
		// Most are the caller's own, and readable as they are.
		if fd, err = unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC|disk.KeepAtime, 0); err == nil {
			return nil
		}
		handle, err := disk.Place{Dir: dir, Name: name}.Open()
		if err == nil {
			defer unix.Close(handle)
			fd, err = s.reopen(handle, "")
		}
		return err
	})
	return fd, stat, err
}

// OpenPart opens one of the files that a version is stored as. pooled is nil for one that is whole.
func (s *Store) OpenPart(key Key, pooled *Pooled, part Part) (fd int, stat disk.Stat, err error) {
	switch {
	case (pooled == nil) != (part == Whole):
		return -1, stat, unix.ENOENT
	case part == poolPart:
		fd, err = s.pools.Open(pooled.Pool)
		return fd, stat, err
	}
	return s.Read(key)
}
