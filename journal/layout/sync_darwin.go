package layout

import "golang.org/x/sys/unix"

// syncAll counts on disk.Copy, which has handed each copy to the drive. A network share has only fsync.
func syncAll(fd int) error {
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_FULLFSYNC, 0); err == nil {
		return nil
	}
	return unix.Fsync(fd)
}
