//go:build linux

package fusefs

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A recovery writes through the mount like any tool. These are its short cuts, by which a version's bytes stay in the daemon.

// copyMode marks the mknod by which a recovery asks for a file that it has announced.
const copyMode = unix.S_IFREG | unix.S_ISVTX

// RequestCopy asks by a mknod, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func RequestCopy(at disk.Place) error { return unix.Mknodat(at.Dir, at.Name, copyMode, 0) }

// copyVersion makes an announced file, which gets its name only when it is whole.
func (r request) copyVersion(name string, out *fuse.EntryOut) fuse.Status {
	return r.atName(r.in.NodeId, name, func(s site) error {
		t, err := r.treat(s, nil, nil)
		if err != nil {
			return err
		}
		if !t.recovering || r.in.Uid != r.owner.Uid {
			return unix.EPERM
		}
		fd, err := r.Store.CopyExpected(s.Place)
		if err != nil {
			return bareErrno(err)
		}
		defer unix.Close(fd)
		if err := t.Link(fd, "", s.Place); err != nil {
			return err
		}
		r.arrived(nil, s, t)
		return r.lookup(s.dir, s.Dir, s.Name, out)
	})
}

// moveBack answers a recovery's link to a version by moving the version to the
// site. The kernel is told of a node of its own there, which is guarded like any other.
func (r request) moveBack(version *node, s site, out *fuse.EntryOut) error {
	if version.isPast() {
		return unix.EXDEV // so that a tool copies it
	}
	t, err := r.treat(s, nil, nil)
	if err != nil {
		return err
	}
	if !t.recovering || version.isDir() {
		return unix.EPERM
	}
	if err := t.MoveBack(version.hidden.step, version.hidden.seq, s.Place); err != nil {
		return err
	}
	r.arrived(nil, s, t)
	return r.lookup(s.dir, s.Dir, s.Name, out)
}

// bareErrno keeps the failure of a short cut out of the log. The recovery learns the rest by the longer way.
func bareErrno(err error) error {
	errno := unix.EINVAL
	errors.As(err, &errno)
	return errno
}
