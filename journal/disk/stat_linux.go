package disk

import "golang.org/x/sys/unix"

// StatAt describes a name in an open folder.
func StatAt(dir int, name string) (Stat, error) {
	return statx(dir, name, unix.AT_SYMLINK_NOFOLLOW)
}

// StatFD describes the file behind fd.
func StatFD(fd int) (Stat, error) {
	return statx(fd, "", unix.AT_EMPTY_PATH)
}

func statx(dir int, name string, flags int) (Stat, error) {
	var x unix.Statx_t
	if err := unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x); err != nil {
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
		stat.ID.Birth = convert(x.Btime)
	}
	return stat, nil
}
