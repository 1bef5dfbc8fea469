//go:build linux

package fusefs

import (
	"time"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/beneath"
	"guardfs/internal/disk"
)

// changedBeneath drops what the kernel and we know of something that changed
// in the real folder. No lock is held while the kernel is told: it may need a
// request answered first.
func (fs *FS) changedBeneath(event beneath.Event) {
	if event.Overflow {
		for _, n := range fs.nodes.all() {
			fs.forgetContent(n)
			if n.isDir() && n.hidden == nil {
				fs.relinkAll(n)
			}
		}
		return
	}
	for _, dir := range fs.nodes.watched(event.Folder) {
		if event.Name == "." {
			fs.forgetContent(dir)
			fs.reportBeneath(dir, "")
			continue
		}
		if fs.isStore(dir, event.Name) {
			continue
		}
		if n := fs.nodes.child(dir, event.Name); n != nil && n.hidden == nil {
			fs.forgetContent(n)
		}
		if event.Relinked {
			fs.relink(dir, event.Name)
			fs.server.InodeNotify(dir.id, 0, 0)
		}
		if fs.reportBeneath(dir, event.Name); event.Relinked {
			fs.reportBeneath(dir, "")
		}
	}
}

// reportBeneath passes on the path of an entry, or with no name that of the folder.
func (fs *FS) reportBeneath(dir *node, name string) {
	if path, named := fs.nodes.pathOf(dir); named {
		fs.echo.Changed(disk.Join(path, name))
	}
}

// forgetContent also ends the run of writes: what is in the file now has not been kept.
func (fs *FS) forgetContent(n *node) {
	n.mu.Lock()
	n.writing = nil
	n.mu.Unlock()
	n.size.doubt()
	fs.nodes.disown(n)
	fs.server.InodeNotify(n.id, 0, 0)
}

// relink makes a name lead to what is there now. A folder that moved may hold
// someone's working directory, so its node moves too.
func (fs *FS) relink(dir *node, name string) {
	before := fs.nodes.child(dir, name)
	var now *node
	_ = fs.inFolder(dir.id, nameOnly, func(dir *node, fd int) error {
		at := disk.Place{Dir: fd, Name: name}
		if stat, err := disk.StatAt(fd, name); err == nil && stat.IsDir() {
			now = fs.nodeAt(dir, at, &stat)
		} else if err == nil {
			now = fs.nodeByIdentity(at, &stat)
		}
		fs.nodes.rebind(edge{dir, name}, now)
		return nil
	})
	if now == nil || now != before {
		fs.server.EntryNotify(dir.id, name)
	}
	if now != nil {
		fs.server.InodeNotify(now.id, -1, 0) // its link count
	}
}

// relinkAll covers the names that we know and those on disk, which the kernel may think absent.
func (fs *FS) relinkAll(dir *node) {
	var names []string
	_ = fs.inFolder(dir.id, nameOnly, func(_ *node, fd int) (err error) {
		if fd < 0 {
			return unix.EPERM
		}
		names, err = disk.List(fd)
		return err
	})
	fs.nodes.mu.Lock()
	for name := range dir.children {
		names = append(names, name)
	}
	fs.nodes.mu.Unlock()
	for _, name := range names {
		if !fs.isStore(dir, name) {
			fs.relink(dir, name)
		}
	}
}

// moved takes back the long cache of a name that went to a folder which nothing
// watches. The kernel would go on trusting what it was told in the old one.
func (fs *FS) moved(n, from *node, to edge) {
	if n == nil || fs.nodes.cacheTime(from) <= fs.nodes.cacheTime(to.dir) {
		return
	}
	go func() { // the kernel holds the folder until the rename is answered
		fs.server.EntryNotify(to.dir.id, to.name)
		fs.server.InodeNotify(n.id, -1, 0)
	}()
}

// checkPages drops the pages of a file that nothing watches, if only its change time has
// moved. The kernel goes by size and modification time, which `cp -p` can leave as they were.
func (fs *FS) checkPages(n *node, stat *disk.Stat) {
	digest := func(t disk.Time) uint32 { return uint32(t.Sec)*1e9 + t.Nsec }
	looks := digest(stat.Mtime) + uint32(stat.Size)
	now := uint64(looks)<<32 | uint64(digest(stat.Ctime))
	if before := n.told.Swap(now); before == now || uint32(before>>32) != looks || !n.paged.Load() || fs.nodes.cacheTime(n) == longCache {
		return
	}
	dropped := make(chan struct{})
	go func() {
		fs.server.InodeNotify(n.id, 0, 0)
		close(dropped)
	}()
	select {
	case <-dropped:
	case <-time.After(shortCache): // a page may be held by a request that waits for this one
	}
}
