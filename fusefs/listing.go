//go:build linux

package fusefs

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// The kernel reads a listing in parts, each from the offset of the last entry that it got, and does not
// say which reader asks. So an offset must keep its meaning while other entries come and go.

// ReadDir lists a folder.
func (fs *FS) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.list(in, func(_ *node, _ int, entry fuse.DirEntry) bool { return out.AddDirEntry(entry) })
}

// ReadDirPlus lists a folder and looks up each entry.
func (fs *FS) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.list(in, func(dir *node, fd int, entry fuse.DirEntry) bool {
		found := out.AddDirLookupEntry(entry)
		switch {
		case found == nil || entry.Name == "." || entry.Name == "..":
		case dir.hidden != nil:
			_ = fs.lookupPast(dir, entry.Name, found) // the kernel asks again
		case fs.lookup(dir, fd, entry.Name, found) == nil:
			out.FixMode(found.Mode)
		}
		return found != nil
	})
}

func (fs *FS) list(in *fuse.ReadIn, add func(dir *node, fd int, entry fuse.DirEntry) bool) fuse.Status {
	if dir := fs.pastOf(in.NodeId); dir != nil {
		return status(fs.listPast(dir, in.Offset, func(entry fuse.DirEntry) bool { return add(dir, -1, entry) }))
	}
	return status(fs.inFolder(in.NodeId, read, func(dir *node, fd int) error {
		if dir.hidden != nil {
			return nil
		}
		listFrom := dir.listByHash
		if hasStableOffsets(fd) {
			listFrom = readEntries
		}
		key, _ := fs.nodes.identity(dir)
		return listFrom(fd, in.Offset, func(entry fuse.DirEntry) bool {
			entry.Ino = fs.inodeNumber(key.device, entry.Ino)
			return fs.isStore(dir, entry.Name) || add(dir, fd, entry)
		})
	}))
}

// hasStableOffsets knows the file systems whose own offsets will do. Others, such as ramfs and
// overlayfs, count the entries, or keep the place in the descriptor.
func hasStableOffsets(fd int) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(fd, &stat) == nil &&
		slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(stat.Type))
}

// readEntries passes on the real folder's entries after an offset, for as long as add takes them.
func readEntries(fd int, offset uint64, add func(fuse.DirEntry) bool) error {
	if _, err := unix.Seek(fd, int64(offset), unix.SEEK_SET); err != nil {
		return err
	}
	buffer := make([]byte, 4096)
	for {
		size, err := unix.Getdents(fd, buffer)
		if size <= 0 {
			return err
		}
		for rest := buffer[:size]; len(rest) > 0; {
			var entry fuse.DirEntry
			if rest = rest[entry.Parse(rest):]; !add(entry) {
				return nil
			}
		}
	}
}

// listByHash is readEntries with offsets that follow from the names alone. The sorted
// listing only saves reading the folder again for each part.
func (dir *folderNode) listByHash(fd int, offset uint64, add func(fuse.DirEntry) bool) error {
	if offset == 0 || dir.listing == nil {
		var all []fuse.DirEntry
		err := readEntries(fd, 0, func(entry fuse.DirEntry) bool {
			entry.Off = offsetOf(entry.Name)
			all = append(all, entry)
			return true
		})
		if err != nil {
			return err
		}
		slices.SortFunc(all, func(a, b fuse.DirEntry) int { return cmp.Compare(a.Off, b.Off) })
		dir.listing = all
	}
	next, _ := slices.BinarySearchFunc(dir.listing, offset+1, func(entry fuse.DirEntry, offset uint64) int { return cmp.Compare(entry.Off, offset) })
	if next == len(dir.listing) {
		dir.listing = nil
		return nil
	}
	for _, entry := range dir.listing[next:] {
		if !add(entry) {
			break
		}
	}
	return nil
}

var offsetSeed = maphash.MakeSeed()

func offsetOf(name string) uint64 {
	if name == "." || name == ".." {
		return uint64(len(name))
	}
	return 3 + maphash.String(offsetSeed, name)>>2 // an offset is signed
}
