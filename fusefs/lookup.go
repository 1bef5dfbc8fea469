//go:build linux

package fusefs

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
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
	var n *node
	var isNew bool
	if stat.OnOverlay {
		n, isNew = fs.nodes.lookedUpAs(fs.nodeAt(dir, at, stat), edge{dir, at.Name}, stat)
	} else {
		n, isNew = fs.nodes.lookedUp(dir, at.Name, stat, nil)
	}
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
