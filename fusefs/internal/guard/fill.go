//go:build linux

package guard

import (
	"encoding/binary"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/journal"
)

// fillCommand is _IOW('G', 2, a step and a change's number). It is [journal.Journal.Fill]
// in one request, where reading the version and setting the attributes take eight.
const fillCommand = 1<<30 | 16<<16 | 'G'<<8 | 2

// Fill asks the mount to fill a nameless file in it from a version.
func Fill(fd int, step journal.StepID, seq uint64) error {
	version := [2]uint64{uint64(step), seq}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fillCommand, uintptr(unsafe.Pointer(&version))); errno != 0 {
		return errno
	}
	return nil
}

// fill leaves the kernel's idea of the file behind. The answer to its link brings that up to date.
func (fs *FS) fill(in *fuse.IoctlIn, input []byte) error {
	if in.Uid != fs.owner.Uid {
		return unix.EACCES // the daemon's rights are not this caller's
	}
	n := fs.nodes.get(in.NodeId)
	if n == nil || n.hidden != nil || len(input) != 16 {
		return unix.EINVAL
	}
	defer fs.lock(n)()
	if !n.unlinked || n.quarantined {
		return unix.EINVAL
	}
	d, err := fs.open(n, write)
	if err != nil {
		return err
	}
	defer d.release()
	return bareErrno(fs.Store.Fill(d.fd, journal.StepID(binary.NativeEndian.Uint64(input)), binary.NativeEndian.Uint64(input[8:])))
}
