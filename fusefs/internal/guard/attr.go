package guard

import (
	"bytes"
	"errors"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
)

// inodeNumber is the real one, with a mark on those of another file system mounted inside.
func (fs *FS) inodeNumber(device, inode uint64) uint64 {
	if device == fs.device {
		return inode
	}
	const spread = 0x9e3779b97f4a7c15
	return inode ^ (device*spread|1<<63)>>48<<47
}

func (fs *FS) fillAttr(n *node, stat *disk.Stat, out *fuse.AttrOut) {
	out.Attr = fuse.Attr{
		Ino: fs.inodeNumber(n.key.device, n.key.id.Inode), Mode: stat.Mode, Nlink: stat.Links,
		Size: uint64(stat.Size), Blocks: uint64(stat.Blocks), Blksize: stat.BlockSize, Rdev: uint32(stat.Rdev),
		Owner: fuse.Owner{Uid: stat.UID, Gid: stat.GID},
		Atime: uint64(stat.Atime.Sec), Atimensec: stat.Atime.Nsec,
		Mtime: uint64(stat.Mtime.Sec), Mtimensec: stat.Mtime.Nsec,
		Ctime: uint64(stat.Ctime.Sec), Ctimensec: stat.Ctime.Nsec,
	}
	if n == fs.nodes.root && out.Nlink > 2 {
		out.Nlink-- // the store is not in the listing
	}
	if out.SetTimeout(fs.nodes.cacheTime(n)); stat.Links > 1 && !stat.IsDir() {
		out.SetTimeout(shortCache) // another link may lie where nothing watches
	}
}

// GetAttr describes the real file.
func (fs *FS) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return status(fs.describe(in.NodeId, out))
}

func (fs *FS) describe(id uint64, out *fuse.AttrOut) error {
	n := fs.nodes.get(id)
	if n == nil {
		return unix.ESTALE
	}
	if n.hidden != nil {
		stat, fd, err := fs.statHidden(n.hidden)
		unix.Close(fd)
		fs.fillAttr(n, &stat, out)
		return err
	}
	defer fs.lock(n)()
	d, err := fs.open(n, nameOnly)
	if err != nil {
		return err
	}
	defer d.release()
	unlent := fs.Store.Unlent()
	unlent.Lock()
	stat, err := disk.StatFD(d.fd)
	unlent.Unlock()
	if n.quarantined {
		stat.Links = 0
	}
	fs.fillAttr(n, &stat, out)
	return err
}

// SetAttr truncates, or sets the owner, mode or times.
func (fs *FS) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	size, truncates := in.GetSize()
	need := nameOnly
	if truncates {
		need = write
	}
	result := fs.begin(&in.InHeader).modify(in.NodeId, need, func(fd int, stat *disk.Stat) edit {
		e := edit{from: noBytes, act: func() error { return fs.setAttr(fd, stat, in) }}
		if truncates && int64(size) != stat.Size {
			e.from, e.shrinks = min(int64(size), stat.Size), int64(size) < stat.Size
		}
		return e
	})
	if !result.Ok() {
		return result
	}
	return status(fs.describe(in.NodeId, out))
}

func (fs *FS) setAttr(fd int, before *disk.Stat, in *fuse.SetAttrIn) error {
	unlent := fs.Store.Unlent()
	unlent.Lock()
	defer unlent.Unlock()
	uid, setsUID := in.GetUID()
	gid, setsGID := in.GetGID()
	// chown(-1, -1) arrives with nothing set, and still moves the change time.
	if setsUID || setsGID || in.Valid&^(fuse.FATTR_FH|fuse.FATTR_LOCKOWNER|fuse.FATTR_CTIME) == 0 {
		if err := unix.Fchownat(fd, "", int(int32(uid)), int(int32(gid)), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if mode, ok := in.GetMode(); ok {
		// Before a write, the kernel drops the set-id bits of anyone's file. The real write will too.
		dropsSetID := before.Perm() != mode && before.Perm()&^(unix.S_ISUID|unix.S_ISGID) == mode&^unix.S_ISGID
		if err := unix.Chmod(disk.FDPath(fd), mode); err != nil && (!errors.Is(err, unix.EPERM) || !dropsSetID) {
			return err
		}
	}
	valid := in.Valid
	if size, ok := in.GetSize(); ok {
		if err := unix.Ftruncate(fd, int64(size)); err != nil {
			return err
		}
		if valid&fuse.FATTR_MTIME_NOW != 0 {
			valid &^= fuse.FATTR_MTIME // that is done, and doing it again would need the file's owner
		}
	}
	if valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) == 0 {
		return nil
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, disk.FDPath(fd), []unix.Timespec{
		timespec(valid&fuse.FATTR_ATIME != 0, valid&fuse.FATTR_ATIME_NOW != 0, in.Atime, in.Atimensec),
		timespec(valid&fuse.FATTR_MTIME != 0, valid&fuse.FATTR_MTIME_NOW != 0, in.Mtime, in.Mtimensec),
	}, 0)
}

func timespec(set, now bool, sec uint64, nsec uint32) unix.Timespec {
	switch {
	case !set:
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	case now:
		return unix.Timespec{Nsec: unix.UTIME_NOW}
	}
	return unix.Timespec{Sec: int64(sec), Nsec: int64(nsec)}
}

func (fs *FS) isHidden(id uint64) bool {
	n := fs.nodes.get(id)
	return n != nil && n.hidden != nil
}

// GetXAttr reads an extended attribute, or with no room for it, its size.
func (fs *FS) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, into []byte) (uint32, fuse.Status) {
	if fs.isHidden(in.NodeId) {
		return 0, fuse.ENODATA
	}
	size := 0
	err := fs.with(in.NodeId, nameOnly, func(fd int) (err error) {
		if size, err = unix.Fgetxattr(fd, name, into); errors.Is(err, unix.EBADF) {
			size, err = unix.Getxattr(disk.FDPath(fd), name, into)
		}
		return err
	})
	return uint32(max(size, 0)), status(err)
}

// ListXAttr lists the extended attributes that the caller may know of.
func (fs *FS) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, into []byte) (uint32, fuse.Status) {
	if fs.isHidden(in.NodeId) {
		return 0, fuse.OK
	}
	var list []byte
	err := fs.with(in.NodeId, nameOnly, func(fd int) (err error) {
		list, err = disk.XattrNames(fd)
		return err
	})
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
	return fs.changeXAttr(&in.InHeader, func(path string) error { return unix.Setxattr(path, name, value, int(in.Flags)) })
}

// RemoveXAttr removes an extended attribute.
func (fs *FS) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.changeXAttr(in, func(path string) error { return unix.Removexattr(path, name) })
}

func (fs *FS) changeXAttr(in *fuse.InHeader, change func(path string) error) fuse.Status {
	return fs.begin(in).modify(in.NodeId, nameOnly, func(fd int, _ *disk.Stat) edit {
		return edit{from: noBytes, xattrs: true, act: func() error {
			unlent := fs.Store.Unlent() // an ACL sets the mode
			unlent.Lock()
			defer unlent.Unlock()
			return change(disk.FDPath(fd))
		}}
	})
}
