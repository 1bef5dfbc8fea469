//go:build linux

package fusefs

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// A recovery writes through the mount like any tool. These are its short cuts, by which a version's bytes stay in the daemon.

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

// reviveMode marks the mknod by which a recovery asks for a file that it has announced.
const reviveMode = unix.S_IFREG | unix.S_ISVTX

// Revive asks by a mknod, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func Revive(at disk.Place) error { return unix.Mknodat(at.Dir, at.Name, reviveMode, 0) }

// revive makes an announced file, which gets its name only when it is whole.
func (r request) revive(name string, out *fuse.EntryOut) fuse.Status {
	return r.atName(r.in.NodeId, name, func(s site) error {
		t, err := r.treat(s, nil, nil)
		if err != nil {
			return err
		}
		fill := r.Store.Expected(s.Path)
		if fill == nil || !t.recovering || r.in.Uid != r.owner.Uid {
			return unix.EPERM
		}
		fd, err := unix.Openat(s.Dir, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err := fill(fd); err != nil {
			return bareErrno(err)
		}
		if err := t.Link(fd, "", s.Place); err != nil {
			return err
		}
		r.arrived(nil, s, t)
		return r.lookup(s.dir, s.Dir, s.Name, out)
	})
}

// returnVersion answers a recovery's link to a version by moving the version to the
// site. The kernel is told of a node of its own there, which is guarded like any other.
func (r request) returnVersion(version *node, s site, out *fuse.EntryOut) error {
	if version.isPast() {
		return unix.EXDEV // so that a tool copies it
	}
	t, err := r.treat(s, nil, nil)
	if err != nil {
		return err
	}
	if !t.recovering || version.isDir() || version.hidden.ending != "" {
		return unix.EPERM
	}
	if err := t.Return(version.hidden.step, version.hidden.seq, s.Place); err != nil {
		return err
	}
	r.nodes.evict(version)
	r.arrived(nil, s, t)
	return r.lookup(s.dir, s.Dir, s.Name, out)
}

// bareErrno keeps the failure of a short cut out of the log. The recovery learns the rest by the longer way.
func bareErrno(err error) error {
	if err == nil {
		return nil
	}
	errno := unix.EINVAL
	errors.As(err, &errno)
	return errno
}
