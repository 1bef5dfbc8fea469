//go:build linux

package guard

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
)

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
		t.Pin, t.PinPath = true, s.cacheLike
		if err := t.Link(fd, "", s.Place); err != nil {
			return err
		}
		r.arrived(nil, s, t)
		return r.lookup(s.dir, s.Dir, s.Name, out)
	})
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
