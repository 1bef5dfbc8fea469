//go:build linux

package fusefs

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
)

// An occupant is the file that is at a site now, whatever the kernel believes.
type occupant struct {
	fd   int // -1 if the site is empty
	stat disk.Stat
	node *node // nil if the kernel does not know the file
}

func (fs *FS) occupantOf(s site) (o occupant, err error) {
	if o.fd, err = s.Open(); err != nil {
		return occupant{fd: -1}, err
	}
	if o.stat, err = disk.StatFD(o.fd); err != nil {
		o.close()
		return o, err
	}
	o.node = fs.nodeAt(s.dir, s.Place, &o.stat)
	if err = fs.part(o.node, o.fd, &o.stat); err != nil {
		o.close()
	}
	return o, err
}

func (o *occupant) close() {
	if o.fd >= 0 {
		unix.Close(o.fd)
		o.fd = -1
	}
}

// isScribbledBy reports whether a step has just written over all that the file held, as a wipe does before it deletes.
func (o *occupant) isScribbledBy(step journal.StepID) bool {
	if o.node == nil || o.node.writing == nil {
		return false
	}
	w := o.node.writing
	return w.step == step && w.covering > 0 && w.covered >= w.covering && time.Since(w.Last) < turnPause
}

func lockIfKnown(n *node) (unlock func()) {
	if n == nil {
		return func() {}
	}
	n.mu.Lock()
	return n.mu.Unlock
}

// evicted notes that an occupant has lost its site.
func (fs *FS) evicted(o *occupant, s site, quarantined bool) {
	lastLink := o.stat.Links == 1 || o.stat.IsDir()
	if n := o.node; n != nil {
		n.unlinked, n.quarantined, n.writing = lastLink, quarantined, nil
	}
	fs.nodes.lostName(o.node, s.edge(), s.Path, o.fd, lastLink)
	o.fd = -1
}

// writeBack has the kernel send the stores to a memory map that it still holds,
// so that they are in the file before it is kept. It needs requests answered,
// so no lock is held.
func (fs *FS) writeBack(dirID uint64, name string) {
	if dir := fs.nodes.get(dirID); dir != nil {
		if n := fs.nodes.child(dir, name); n != nil && n.paged.Load() {
			fs.server.InodeNotify(n.id, 0, 0)
		}
	}
}

// WriteBackMaps does that for every file. The kernel does not say which are mapped,
// nor does it wait for them in a syncfs, so it drops all the pages that it has.
func (fs *FS) WriteBackMaps() {
	for _, n := range fs.nodes.all() {
		if n.hidden == nil && n.paged.Load() {
			fs.server.InodeNotify(n.id, 0, 0)
		}
	}
}

// Unlink removes a name, and keeps the file.
func (fs *FS) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	fs.writeBack(in.NodeId, name)
	return fs.remove(in, name, false)
}

// Rmdir removes an empty folder.
func (fs *FS) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.remove(in, name, true)
}

func (fs *FS) remove(in *fuse.InHeader, name string, isDir bool) fuse.Status {
	r := fs.begin(in)
	r.isPlaceholder = func(at disk.Place) bool {
		if !fs.Callers.ClearsPlaceholder(r.who, at.Path) {
			return false
		}
		stat, err := disk.StatAt(at.Dir, at.Name)
		return err == nil && (isDir || stat.Size == 0)
	}
	return r.atName(in.NodeId, name, func(s site) error {
		victim, err := fs.occupantOf(s)
		if err != nil {
			return err
		}
		defer victim.close()
		if victim.stat.IsDir() != isDir || victim.node == s.dir {
			return unix.ESTALE
		}
		defer lockIfKnown(victim.node)()
		t, err := r.treat(s, &victim.stat, victim.node)
		if err != nil {
			return err
		}
		t.ByDatabase, t.Passing = r.logAt(s).suffix == policy.SQLiteLog, victim.isScribbledBy(t.Step)
		quarantined := false
		if t.unkept {
			err = r.outright(t, true, s.Tree, func() error { return disk.Remove(s.Place, isDir) })
		} else {
			quarantined, err = t.Remove(s.Place, victim.fd)
		}
		if err != nil {
			return err
		}
		if !t.Scratch {
			fs.nodes.disown(s.dir) // a folder that held something worth keeping is no scratch
		}
		fs.evicted(&victim, s, quarantined)
		return nil
	})
}
