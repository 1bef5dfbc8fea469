package plan

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// createNameless fails: a file that has no name cannot be given one here.
func createNameless(int) (int, error) { return -1, unix.ENOTSUP }

// createPrivate makes a temporary file that goes with its descriptor.
func createPrivate() (int, error) {
	path := filepath.Join(os.TempDir(), temporaryName())
	fd, err := unix.Open(path, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err == nil {
		_ = unix.Unlink(path) // at worst it waits for the system to clear the folder
	}
	return fd, err
}

// makeSpecial makes only a FIFO. A socket or a device can only be in a store that came from Linux.
func makeSpecial(at disk.Place, fileType uint32, _ uint64) error {
	if fileType != unix.S_IFIFO {
		return unix.ENOTSUP
	}
	dir, err := disk.PathOf(at.Dir) // mkfifoat came with macOS 13
	if err != nil {
		return err
	}
	return unix.Mkfifo(dir+"/"+at.Name, 0o600)
}
