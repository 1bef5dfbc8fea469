//go:build linux

package fusefs

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/runs"
	"guardfs/internal/disk"
)

// hiddenXattrs returns the attributes of what is under .guardfs, where only the past has any.
func (fs *FS) hiddenXattrs(id uint64) (xattrs map[string]string, hidden bool) {
	n := fs.nodes.get(id)
	if n == nil || !n.isPast() {
		return nil, n != nil && n.hidden != nil
	}
	entry, _ := fs.statPast(n.hidden.past)
	return entry.Xattrs, true
}

// GetXAttr reads an extended attribute, or with no room for it, its size.
func (fs *FS) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, into []byte) (uint32, fuse.Status) {
	if xattrs, hidden := fs.hiddenXattrs(in.NodeId); hidden {
		switch value, has := xattrs[name]; {
		case !has:
			return 0, fuse.ENODATA
		case copy(into, value) < len(value):
			return uint32(len(value)), fuse.ERANGE
		default:
			return uint32(len(value)), fuse.OK
		}
	}
	size := 0
	err := fs.with(in.NodeId, nameOnly, func(fd int) (err error) {
		if size, err = unix.Fgetxattr(fd, name, into); errors.Is(err, unix.EBADF) {
			size, err = unix.Getxattr(disk.FDPath(fd), name, into)
		}
		return err
	})
	// The kernel asks for an ACL to check a right, and takes any error but this one for a refusal.
	if errors.Is(err, unix.EOPNOTSUPP) && strings.HasPrefix(name, "system.posix_acl_") {
		err = unix.ENODATA
	}
	return uint32(max(size, 0)), status(err)
}

// ListXAttr lists the extended attributes that the caller may know of.
func (fs *FS) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, into []byte) (uint32, fuse.Status) {
	var list []byte
	var err error
	if xattrs, hidden := fs.hiddenXattrs(in.NodeId); hidden {
		for _, name := range slices.Sorted(maps.Keys(xattrs)) {
			list = append(append(list, name...), 0)
		}
	} else {
		err = fs.with(in.NodeId, nameOnly, func(fd int) (err error) {
			list, err = disk.XattrNames(fd)
			return err
		})
	}
	if in.Uid != 0 {
		names := bytes.SplitAfter(list, []byte{0})
		list = bytes.Join(slices.DeleteFunc(names, func(name []byte) bool { return bytes.HasPrefix(name, []byte("trusted.")) }), nil)
	}
	if copy(into, list) < len(list) {
		err = unix.ERANGE
	}
	return uint32(len(list)), status(err)
}

// SetXAttr sets an extended attribute.
func (fs *FS) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return fs.changeXAttr(&in.InHeader, func(fd int) error {
		if err := unix.Setxattr(disk.FDPath(fd), name, value, int(in.Flags)); err != nil || name != "system.posix_acl_access" {
			return err
		}
		return fs.dropForeignSetGID(fd, &in.InHeader)
	})
}

// RemoveXAttr removes an extended attribute.
func (fs *FS) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.changeXAttr(in, func(fd int) error { return unix.Removexattr(disk.FDPath(fd), name) })
}

func (fs *FS) changeXAttr(in *fuse.InHeader, change func(fd int) error) fuse.Status {
	return fs.begin(in).modify(in.NodeId, nameOnly, func(fd int, _ *disk.Stat) edit {
		return edit{Edit: runs.Edit{From: noBytes}, xattrs: true, act: func() error {
			return fs.Store.SetMode(func() error { return change(fd) }) // an ACL sets the mode
		}}
	})
}
