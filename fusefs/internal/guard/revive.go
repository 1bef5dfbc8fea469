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

// revive reports whether the request was a recovery's. The file gets its name only when it is whole.
func (fs *FS) revive(in *fuse.InHeader, name string, out *fuse.EntryOut) (result fuse.Status, answered bool) {
	r, answered := fs.begin(in), true
	result = r.atName(in.NodeId, name, func(s site) error {
		t, err := r.treat(s, nil, nil)
		if err != nil {
			return err
		}
		fill := fs.Store.Expected(s.Path)
		if answered = fill != nil || t.recovering; fill == nil || !t.recovering || in.Uid != fs.owner.Uid {
			return unix.EPERM
		}
		fd, err := unix.Openat(s.Dir, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err, errno := fill(fd), unix.EINVAL; err != nil {
			errors.As(err, &errno) // the caller learns the rest by the longer way
			return errno
		}
		t.Pin, t.PinPath = true, s.cacheLike
		if err := t.Link(fd, "", s.Place); err != nil {
			return err
		}
		r.arrived(nil, s, t)
		return fs.lookup(s.dir, s.Dir, s.Name, out)
	})
	return result, answered
}
