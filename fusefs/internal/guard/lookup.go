//go:build linux

package guard

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
	"guardfs/policy"
)

// inFolder calls use with the folder locked and open.
func (fs *FS) inFolder(id uint64, need access, use func(dir *node, fd int) error) error {
	dir := fs.nodes.get(id)
	if dir == nil {
		return unix.ESTALE
	}
	defer fs.lock(dir)()
	if dir.hidden != nil {
		return use(dir, -1)
	}
	d, err := fs.open(dir, need)
	if err != nil {
		return err
	}
	defer d.release()
	return use(dir, d.fd)
}

func (fs *FS) isStore(dir *node, name string) bool {
	return dir == fs.nodes.root && name == policy.StoreName
}

// Lookup finds a name. That it is absent is cached like any other answer.
func (fs *FS) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if dir := fs.pastOf(in.NodeId); dir != nil {
		return status(fs.lookupPast(dir, name, out))
	}
	return status(fs.inFolder(in.NodeId, nameOnly, func(dir *node, fd int) error {
		if dir.hidden != nil || fs.isStore(dir, name) {
			return fs.lookupHidden(dir, name, out)
		}
		err := fs.lookup(dir, fd, name, out)
		if errors.Is(err, unix.ENOENT) {
			fs.nodes.rebind(edge{dir, name}, nil)
			out.SetEntryTimeout(fs.nodes.cacheTime(dir))
			return nil
		}
		return err
	}))
}

func (fs *FS) lookup(dir *node, fd int, name string, out *fuse.EntryOut) error {
	stat, err := fs.Store.Stat(fd, name)
	if err == nil {
		fs.introduce(dir, disk.Place{Dir: fd, Name: name}, &stat, out)
	}
	return err
}

// introduce tells the kernel of an entry.
func (fs *FS) introduce(dir *node, at disk.Place, stat *disk.Stat, out *fuse.EntryOut) *node {
	n, isNew := fs.nodes.lookedUp(dir, at.Name, stat, nil)
	if isNew && n.isDir() {
		if fd, err := at.Open(); err == nil {
			fs.nodes.setWatch(n, fs.watcher.Watch(fd))
			// What changed before the watch began raised no event.
			if now, err := disk.StatFD(fd); err == nil && now.ID == stat.ID {
				stat = &now
			}
			unix.Close(fd)
		}
	}
	out.NodeId = n.id
	out.SetEntryTimeout(fs.nodes.cacheTime(dir))
	fs.fillEntryAttr(n, stat, out)
	return n
}

func (fs *FS) fillEntryAttr(n *node, stat *disk.Stat, out *fuse.EntryOut) {
	var attr fuse.AttrOut
	fs.fillAttr(n, stat, &attr)
	out.Attr = attr.Attr
	out.SetAttrTimeout(attr.Timeout())
}

// Forget drops the kernel's references to a node.
func (fs *FS) Forget(id, lookups uint64) { fs.nodes.forget(id, lookups) }

// Readlink returns a symlink's target.
func (fs *FS) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	if n := fs.pastOf(in.NodeId); n != nil {
		entry, err := fs.statPast(n.hidden.past)
		return []byte(entry.Target), status(err)
	}
	var target string
	err := fs.with(in.NodeId, nameOnly, func(fd int) (err error) {
		target, err = disk.Readlink(fd)
		return err
	})
	return []byte(target), status(err)
}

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

// list passes on the real folder's own offsets. They stay valid while entries
// come and go, so a listing needs no state here.
func (fs *FS) list(in *fuse.ReadIn, add func(dir *node, fd int, entry fuse.DirEntry) bool) fuse.Status {
	if dir := fs.pastOf(in.NodeId); dir != nil {
		return status(fs.listPast(dir, in.Offset, func(entry fuse.DirEntry) bool { return add(dir, -1, entry) }))
	}
	return status(fs.inFolder(in.NodeId, read, func(dir *node, fd int) error {
		if dir.hidden != nil {
			return nil
		}
		if _, err := unix.Seek(fd, int64(in.Offset), unix.SEEK_SET); err != nil {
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
				rest = rest[entry.Parse(rest):]
				entry.Ino = fs.inodeNumber(dir.key.device, entry.Ino)
				if !fs.isStore(dir, entry.Name) && !add(dir, fd, entry) {
					return nil
				}
			}
		}
	}))
}
