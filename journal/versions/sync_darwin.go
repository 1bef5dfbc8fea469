package versions

import (
	"errors"

	"golang.org/x/sys/unix"
)

// syncInOrder makes a file durable before anything that is written after it.
// A barrier does that without the wait for the drive's cache to empty.
func syncInOrder(fd int) error {
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_BARRIERFSYNC, 0); !unsupported(err) {
		return err
	}
	return syncNow(fd)
}

// syncNow empties the drive's cache, which fsync does not. A network share has only fsync.
func syncNow(fd int) error {
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0); !unsupported(err) {
		return err
	}
	return unix.Fsync(fd)
}

// syncAll counts on disk.Copy, which has handed each copy to the drive. sync would not wait.
func syncAll(fd int) error { return syncNow(fd) }

func unsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTTY)
}
