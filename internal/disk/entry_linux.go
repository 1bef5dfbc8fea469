package disk

import (
	"errors"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const errNoXattr = unix.ENODATA

// Readlink returns the target of the symlink behind fd.
func Readlink(fd int) (string, error) {
	var buffer [unix.PathMax]byte
	size, err := unix.Readlinkat(fd, "", buffer[:])
	if err != nil {
		return "", err
	}
	return string(buffer[:size]), nil
}

// Chmod sets the mode of the file behind fd.
func Chmod(fd int, mode uint32) error { return unix.Chmod(FDPath(fd), mode) }

func chown(fd, uid, gid int) error { return unix.Fchownat(fd, "", uid, gid, unix.AT_EMPTY_PATH) }

// SetTimes sets the access and modification times of the file behind fd.
func SetTimes(fd int, times []unix.Timespec) error {
	return unix.UtimesNanoAt(unix.AT_FDCWD, FDPath(fd), times, 0)
}

// XattrNames returns the names of a file's extended attributes, each ended by a zero byte.
func XattrNames(fd int) ([]byte, error) {
	return readSized(func(into []byte) (int, error) { return unix.Listxattr(FDPath(fd), into) })
}

func getXattr(fd int, name string) ([]byte, error) {
	return readSized(func(into []byte) (int, error) { return unix.Getxattr(FDPath(fd), name, into) })
}

func setXattr(fd int, name string, value []byte) error {
	return unix.Setxattr(FDPath(fd), name, value, 0)
}

func removeXattr(fd int, name string) error { return unix.Removexattr(FDPath(fd), name) }

func readSized(read func(into []byte) (int, error)) ([]byte, error) {
	const kernelLimit = 64 << 10
	buffer := make([]byte, 256)
	size, err := read(buffer)
	if errors.Is(err, unix.ERANGE) {
		buffer = make([]byte, kernelLimit)
		size, err = read(buffer)
	}
	return buffer[:max(size, 0)], err
}

// StatAt describes a name in an open folder.
func StatAt(dir int, name string) (Stat, error) {
	return statx(dir, name, unix.AT_SYMLINK_NOFOLLOW)
}

// StatCached is [StatAt] for a path that may be a mount point. It waits for no daemon or server.
func StatCached(path string) (Stat, error) {
	return statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC)
}

// StatFD describes the file behind fd.
func StatFD(fd int) (Stat, error) {
	return statx(fd, "", unix.AT_EMPTY_PATH)
}

func statx(dir int, name string, flags int) (Stat, error) {
	var x unix.Statx_t
	if err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME|unix.STATX_MNT_ID_UNIQUE, &x); err != nil {
		return Stat{}, err
	}
	convert := func(t unix.StatxTimestamp) Time { return Time{Sec: t.Sec, Nsec: t.Nsec} }
	stat := Stat{
		Mode: uint32(x.Mode), UID: x.Uid, GID: x.Gid, Links: x.Nlink,
		Size: int64(x.Size), Blocks: int64(x.Blocks), BlockSize: x.Blksize,
		Mtime: convert(x.Mtime), Atime: convert(x.Atime), Ctime: convert(x.Ctime),
		ID:     ID{Inode: x.Ino},
		Rdev:   unix.Mkdev(x.Rdev_major, x.Rdev_minor),
		Device: unix.Mkdev(x.Dev_major, x.Dev_minor),
	}
	if x.Mask&unix.STATX_BTIME != 0 {
		stat.Btime = convert(x.Btime)
	}
	if stat.OnOverlay = x.Dev_major == 0 && onOverlay(Place{Dir: dir, Name: name}, mountedDevice{x.Mnt_id, x.Dev_minor}, flags&unix.AT_STATX_DONT_SYNC == 0); !stat.OnOverlay {
		stat.ID.Birth = stat.Btime
	}
	return stat, nil
}

type mountedDevice struct {
	mount uint64
	minor uint32
}

// overlays says of each mountedDevice that was met whether it is overlayfs.
var overlays sync.Map

func onOverlay(at Place, device mountedDevice, mayWait bool) bool {
	if is, known := overlays.Load(device); known {
		return is.(bool)
	}
	if !mayWait {
		// A statfs goes to the daemon or the server. The table is slower, and lacks the root of a chroot.
		listed, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
			is := m.Major == 0 && m.Minor == int(device.minor)
			return !is, is
		})
		if len(listed) > 0 && listed[0].FSType != "overlay" {
			overlays.Store(device, false)
			return false
		}
	}
	fd := at.Dir
	if at.Name != "" {
		var err error
		if fd, err = at.Open(); err != nil {
			return false
		}
		defer unix.Close(fd)
	}
	var stat unix.Statfs_t
	if unix.Fstatfs(fd, &stat) != nil {
		return false
	}
	is := stat.Type == unix.OVERLAYFS_SUPER_MAGIC
	overlays.Store(device, is)
	return is
}

// BlockSize is the unit of a volume's block counts.
func BlockSize(volume *unix.Statfs_t) int64 { return volume.Frsize }
