//go:build linux

package fusefs

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/beneath"
	"guardfs/internal/disk"
)

// Overlayfs copies a file to its upper layer when it first changes. That gives it a new birth time and maybe
// a new inode number, and parts it from its other hard links. The kernel keeps working folders, open files and
// locks by node, so a node must stay with its file through this, and never stand for two that will part.

// nodeAt returns the node of what has a name now, or nil if the kernel does not know it.
// The caller holds FS.moves.
func (fs *FS) nodeAt(dir *node, at disk.Place, stat *disk.Stat) *node {
	if stat.OnOverlay {
		if n := fs.nodes.child(dir, at.Name); n != nil && fs.recognise(n, at.Open, stat) {
			return n
		}
	}
	return fs.nodeByIdentity(at, stat)
}

// nodeByIdentity is nodeAt for a name that may have gone to another file.
func (fs *FS) nodeByIdentity(at disk.Place, stat *disk.Stat) *node {
	n := fs.nodes.find(stat)
	if n != nil && stat.OnOverlay && stat.Links > 1 && !fs.staysLinked(n, at) {
		return nil
	}
	return n
}

// recognise reports whether n is the file that is found under one of its names, and keeps up with its identity.
func (fs *FS) recognise(n *node, open func() (int, error), stat *disk.Stat) bool {
	key, watch := fs.nodes.identity(n)
	if n.fileType != stat.Type() || key != keyOf(stat) && (!stat.OnOverlay || !fs.wasCopiedUp(n, watch, open, stat)) {
		return false
	}
	fs.nodes.rekey(n, stat)
	return true
}

// wasCopiedUp goes by what follows a file to the upper layer: a descriptor, or a watch.
// With neither, the name is believed, since a change of it that we learn of unbinds it.
func (fs *FS) wasCopiedUp(n *node, watch beneath.Folder, open func() (int, error), stat *disk.Stat) bool {
	if d := fs.nodes.cached(n); d != nil {
		defer d.release()
		now, err := disk.StatFD(d.fd)
		return err == nil && keyOf(&now) == keyOf(stat)
	}
	if watch == "" {
		return fs.nodes.find(stat) == nil
	}
	fd, err := open()
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return fs.watcher.Watch(fd) == watch
}

// staysLinked reports whether a change through a name would be a change to n. Overlayfs
// tells that only by its locks, which the hard links of a lower layer do not share.
func (fs *FS) staysLinked(n *node, at disk.Place) bool {
	if n.fileType != unix.S_IFREG {
		return true // it has neither content to write nor locks
	}
	var known int
	var err error
	if d := fs.nodes.cached(n); d != nil {
		known, err = duplicate(d.fd)
		d.release()
	} else {
		known, _, err = fs.openByName(n, nameOnly)
	}
	if err != nil {
		return false
	}
	defer unix.Close(known)
	other, err := at.Open()
	if err != nil {
		return false
	}
	defer unix.Close(other)
	return shareLocks(known, other)
}

func shareLocks(a, b int) bool {
	holder, err := disk.Reopen(a, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer unix.Close(holder)
	asker, err := disk.Reopen(b, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer unix.Close(asker)
	held := unix.Flock_t{Type: unix.F_RDLCK, Start: math.MaxInt64 - 1, Len: 1} // where no program has data
	wanted := held
	wanted.Type = unix.F_WRLCK
	if err := unix.FcntlFlock(uintptr(holder), unix.F_OFD_SETLK, &held); err != nil && !errors.Is(err, unix.EAGAIN) {
		return false
	}
	return unix.FcntlFlock(uintptr(asker), unix.F_OFD_GETLK, &wanted) == nil && wanted.Type != unix.F_UNLCK
}

// part copies a file with other links up ahead of a change, and describes it anew. So the change's
// record is of the one file that it touches. A file that is in the upper layer stays as it is.
func (fs *FS) part(n *node, fd int, stat *disk.Stat) (err error) {
	if !stat.OnOverlay || stat.Links < 2 || !stat.IsRegular() {
		return nil
	}
	if writable, err := disk.Reopen(fd, unix.O_WRONLY|unix.O_NONBLOCK); err == nil {
		unix.Close(writable)
	}
	if *stat, err = disk.StatFD(fd); err == nil && n != nil {
		fs.nodes.rekey(n, stat)
	}
	return err
}

// identity returns what n's file was last seen to be, and for a folder, its watch.
func (t *table) identity(n *node) (key inodeKey, watch beneath.Folder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.isDir() {
		watch = n.watch
	}
	return n.key, watch
}

// lookedUpAs is lookedUp for a file whose node is known, or is known to be none.
func (t *table) lookedUpAs(known *node, e edge, stat *disk.Stat) (n *node, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n, isNew = known, known == nil || t.byID[known.id] != known; isNew {
		n = t.add(keyOf(stat), stat.Type())
	}
	n.lookups++
	t.attach(n, e)
	return n, isNew
}

// rekey notes the identity that n's file has now.
func (t *table) rekey(n *node, stat *disk.Stat) {
	if !stat.OnOverlay {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.key != keyOf(stat) && t.byID[n.id] == n {
		t.dropInode(n)
		if n.key = keyOf(stat); len(n.names) > 0 {
			t.byInode[n.key] = n
		}
	}
}
