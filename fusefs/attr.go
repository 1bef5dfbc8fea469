//go:build linux

package fusefs

import (
	"errors"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/runs"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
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
	fs.checkPages(n, stat)
	n.size.agrees(stat.Size)
	out.Attr = fuse.Attr{
		Ino: fs.inodeNumber(stat.Device, stat.ID.Inode), Mode: stat.Mode, Nlink: stat.Links,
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
	_, err := fs.describe(in.NodeId, out)
	return status(err)
}

// Statx is GetAttr with the birth time.
func (fs *FS) Statx(_ <-chan struct{}, in *fuse.StatxIn, out *fuse.StatxOut) fuse.Status {
	var attr fuse.AttrOut
	birth, err := fs.describe(in.NodeId, &attr)
	out.SetTimeout(attr.Timeout())
	out.Statx = fuse.Statx{
		Mask: unix.STATX_BASIC_STATS, Ino: attr.Ino, Mode: uint16(attr.Mode), Nlink: attr.Nlink, Uid: attr.Uid, Gid: attr.Gid,
		Size: attr.Size, Blocks: attr.Blocks, Blksize: attr.Blksize,
		RdevMajor: unix.Major(uint64(attr.Rdev)), RdevMinor: unix.Minor(uint64(attr.Rdev)),
		Atime: fuse.SxTime{Sec: attr.Atime, Nsec: attr.Atimensec}, Mtime: fuse.SxTime{Sec: attr.Mtime, Nsec: attr.Mtimensec},
		Ctime: fuse.SxTime{Sec: attr.Ctime, Nsec: attr.Ctimensec}, Btime: fuse.SxTime{Sec: uint64(birth.Sec), Nsec: birth.Nsec},
	}
	if birth != (disk.Time{}) {
		out.Mask |= unix.STATX_BTIME
	}
	return status(err)
}

func (fs *FS) describe(id uint64, out *fuse.AttrOut) (birth disk.Time, err error) {
	n := fs.nodes.get(id)
	if n == nil {
		return birth, unix.ESTALE
	}
	if n.isPast() {
		return birth, fs.describePast(n, out)
	}
	if n.hidden != nil {
		stat, err := fs.statHidden(n.hidden)
		fs.fillAttr(n, &stat, out)
		return birth, err
	}
	defer fs.lock(n)()
	d, err := fs.open(n, nameOnly)
	if err != nil {
		return birth, err
	}
	defer d.release()
	stat, err := fs.Store.Stat(d.fd, "")
	if n.quarantined {
		stat.Links = 0
	}
	fs.nodes.rekey(n, &stat)
	fs.fillAttr(n, &stat, out)
	return stat.Btime, err
}

// fileFlags answers what lsattr asks. Setting flags is refused: an immutable file could not be restored over.
func (fs *FS) fileFlags(in *fuse.IoctlIn, output []byte) error {
	const getAttributes, largest = 0x801c581f, 28 // FS_IOC_FSGETXATTR, and the size of its answer
	if in.Cmd != unix.FS_IOC_GETFLAGS && in.Cmd != getAttributes || fs.isHidden(in.NodeId) {
		return unix.ENOTTY
	}
	return fs.with(in.NodeId, read, func(fd int) error {
		var answer [largest]byte
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), uintptr(in.Cmd), uintptr(unsafe.Pointer(&answer))); errno != 0 {
			return errno
		}
		copy(output, answer[:])
		return nil
	})
}

// SetAttr truncates, or sets the owner, mode or times.
func (fs *FS) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	size, truncates := in.GetSize()
	need := nameOnly
	if truncates {
		need = write
	}
	result := fs.begin(&in.InHeader).modify(in.NodeId, need, func(fd int, stat *disk.Stat) edit {
		e := edit{Edit: runs.Edit{From: noBytes}, finishes: truncates && int64(size) == stat.Size, act: func() error {
			return fs.Store.SetMode(func() error { return fs.setAttr(fd, stat, in) })
		}}
		if truncates && int64(size) != stat.Size {
			e.From = min(int64(size), stat.Size)
			e.To, e.Truncates = e.From, int64(size) < stat.Size
		}
		return e
	})
	if !result.Ok() {
		return result
	}
	if n := fs.nodes.get(in.NodeId); n != nil && truncates {
		n.size.truncated(int64(size))
	}
	_, err := fs.describe(in.NodeId, out)
	return status(err)
}

func (fs *FS) setAttr(fd int, before *disk.Stat, in *fuse.SetAttrIn) error {
	uid, setsUID := in.GetUID()
	gid, setsGID := in.GetGID()
	// chown(-1, -1) arrives with nothing set, and still moves the change time.
	chowns := setsUID || setsGID || in.Valid&^(fuse.FATTR_FH|fuse.FATTR_LOCKOWNER|fuse.FATTR_CTIME) == 0
	hasSetGID := before.Perm()&unix.S_ISGID != 0 && !before.IsDir()
	if hasSetGID && chowns && !setsUID && !setsGID && in.Caller.Uid != before.UID && fs.isForeign(&in.InHeader, before.GID) {
		return nil // the kernel sends the same ahead of a write, which drops the bit itself
	}
	// A mode that only loses set-id bits is the kernel's own doing.
	mode, setsMode := in.GetMode()
	dropsSetID := setsMode && before.Perm() != mode && before.Perm()&^(unix.S_ISUID|unix.S_ISGID) == mode&^unix.S_ISGID
	if hasSetGID && (chowns || dropsSetID || in.Valid&fuse.FATTR_SIZE != 0) && fs.isForeign(&in.InHeader, before.GID) {
		if !setsMode {
			mode = before.Perm() &^ unix.S_ISUID
		}
		mode, setsMode = mode&^unix.S_ISGID, true
	}
	if chowns {
		if err := unix.Fchownat(fd, "", int(int32(uid)), int(int32(gid)), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if setsMode {
		// Before a write, the kernel drops the set-id bits of anyone's file. The real write will too.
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
	times := []unix.Timespec{
		timespec(valid&fuse.FATTR_ATIME != 0, valid&fuse.FATTR_ATIME_NOW != 0, in.Atime, in.Atimensec),
		timespec(valid&fuse.FATTR_MTIME != 0, valid&fuse.FATTR_MTIME_NOW != 0, in.Mtime, in.Mtimensec),
	}
	// Before Linux 5.8 it takes the slower way through /proc.
	if err := unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, disk.FDPath(fd), times, 0)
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

// isForeign reports whether root serves a caller outside this group. Such a
// caller's change drops a file's set-group-id bit, and root's would not.
func (fs *FS) isForeign(in *fuse.InHeader, group uint32) bool {
	return fs.owner.Uid == 0 && in.Uid != 0 && in.Gid != group && !proc.InGroup(int(in.Pid), group)
}

func (fs *FS) dropForeignSetGID(fd int, in *fuse.InHeader) error {
	stat, err := disk.StatFD(fd)
	if err != nil || stat.Perm()&unix.S_ISGID == 0 || !fs.isForeign(in, stat.GID) {
		return err
	}
	return unix.Chmod(disk.FDPath(fd), stat.Perm()&^unix.S_ISGID)
}
