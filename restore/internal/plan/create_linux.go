package plan

import (
	"os"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

const nameless = unix.O_TMPFILE | unix.O_RDWR | unix.O_CLOEXEC

// createNameless makes a file that can be linked into the folder later.
func createNameless(dir int) (int, error) { return unix.Openat(dir, ".", nameless, 0o600) }

// createPrivate makes a temporary file that goes with its descriptor.
func createPrivate() (int, error) { return unix.Open(os.TempDir(), nameless, 0o600) }

func makeSpecial(at disk.Place, fileType uint32, device uint64) error {
	return unix.Mknodat(at.Dir, at.Name, fileType|0o600, int(device))
}
