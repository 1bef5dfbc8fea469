package disk

import "golang.org/x/sys/unix"

// StatAt describes a name in an open folder.
func StatAt(dir int, name string) (Stat, error) {
	var raw unix.Stat_t
	err := unix.Fstatat(dir, name, &raw, unix.AT_SYMLINK_NOFOLLOW)
	return statOf(&raw), err
}

// StatFD describes the file behind fd.
func StatFD(fd int) (Stat, error) {
	var raw unix.Stat_t
	err := unix.Fstat(fd, &raw)
	return statOf(&raw), err
}

// statOf leaves the birth time out of the ID, because setting an earlier
// modification time moves it. APFS does not use an inode number twice.
func statOf(raw *unix.Stat_t) Stat {
	convert := func(t unix.Timespec) Time { return Time{Sec: t.Sec, Nsec: uint32(t.Nsec)} }
	return Stat{
		Mode: uint32(raw.Mode), UID: raw.Uid, GID: raw.Gid, Links: uint32(raw.Nlink),
		Size: raw.Size, Blocks: raw.Blocks, BlockSize: uint32(raw.Blksize),
		Mtime: convert(raw.Mtim), Atime: convert(raw.Atim), Ctime: convert(raw.Ctim),
		ID:     ID{Inode: raw.Ino},
		Rdev:   uint64(uint32(raw.Rdev)),
		Device: uint64(uint32(raw.Dev)),
	}
}

// BlockSize is the unit of a volume's block counts.
func BlockSize(volume *unix.Statfs_t) int64 { return int64(volume.Bsize) }
