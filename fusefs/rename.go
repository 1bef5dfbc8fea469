//go:build linux

package fusefs

import (
	"cmp"
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// Rename moves or exchanges, and keeps what it replaces.
func (fs *FS) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	oldDir, newDir := fs.nodes.get(in.NodeId), fs.nodes.get(in.Newdir)
	if oldDir == nil || newDir == nil {
		return fuse.Status(unix.ESTALE)
	}
	if hidden := cmp.Or(oldDir.hidden, newDir.hidden); hidden != nil {
		return status(hidden.refusal())
	}
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EINVAL
	}
	fs.writeBack(in.Newdir, newName)
	m := move{request: fs.begin(&in.InHeader), flags: uint(in.Flags)}
	err := m.run(edge{oldDir, oldName}, edge{newDir, newName})
	if errors.Is(err, errMovesFolder) {
		m.exclusive = true
		err = m.run(edge{oldDir, oldName}, edge{newDir, newName})
	}
	return m.finish(m.to.Path, err)
}

var errMovesFolder = errors.New("a folder can move only while nothing else does")

type move struct {
	request
	flags          uint
	exclusive      bool
	from, to       site
	source, target occupant
}

func (m *move) exchanges() bool { return m.flags&unix.RENAME_EXCHANGE != 0 }

// run takes the locks, and finds both sites and their occupants.
func (m *move) run(from, to edge) (err error) {
	if m.exclusive {
		m.moves.Lock()
		defer m.moves.Unlock()
	} else {
		m.moves.RLock()
		defer m.moves.RUnlock()
	}
	defer lockBoth(from.dir, to.dir)()
	for _, side := range []struct {
		edge
		site     *site
		occupant *occupant
	}{{from, &m.from, &m.source}, {to, &m.to, &m.target}} {
		d, err := m.open(side.dir, nameOnly)
		if err != nil {
			return err
		}
		defer d.release()
		if *side.site, err = m.locate(side.dir, d.fd, side.name); err != nil {
			return err
		}
		*side.occupant, err = m.occupantOf(*side.site)
		defer side.occupant.close()
		if mayBeEmpty := side.site == &m.to && !m.exchanges(); err != nil && (!mayBeEmpty || !errors.Is(err, unix.ENOENT)) {
			return err
		}
	}
	switch {
	case m.target.fd >= 0 && m.flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case m.target.fd >= 0 && keyOf(&m.source.stat) == keyOf(&m.target.stat):
		return nil // two names of one file: rename does nothing
	case (m.source.stat.IsDir() || m.target.stat.IsDir()) && !m.exclusive:
		return errMovesFolder
	case m.source.node == to.dir || m.target.node == from.dir:
		return unix.ESTALE // the kernel refuses these, unless the folders moved beneath the mount
	}
	defer lockBoth(m.source.node, m.target.node)()
	if err := errors.Join(m.permitContents(m.source), m.permitContents(m.target)); err != nil {
		return unix.EPERM
	}
	return m.perform()
}

func lockBoth(a, b *node) (unlock func()) {
	if a == nil || a == b {
		a, b = b, nil
	} else if b != nil && b.id < a.id {
		a, b = b, a
	}
	unlockFirst, unlockSecond := lockIfKnown(a), lockIfKnown(b)
	return func() {
		unlockSecond()
		unlockFirst()
	}
}

// permitContents refuses to move a folder that would take a protected path along, or make one.
func (m *move) permitContents(o occupant) error {
	if !o.stat.IsDir() || !m.Callers.ProtectsAny(m.who) {
		return nil
	}
	var walk func(dir int, below string) error
	walk = func(dir int, below string) error {
		names, _ := disk.List(dir) // of a file, or of a folder that cannot be read, there are none
		for _, name := range names {
			path := disk.Join(below, name)
			if err := cmp.Or(m.permit(disk.Join(m.from.Path, path)), m.permit(disk.Join(m.to.Path, path))); err != nil {
				return err
			}
			if child, err := disk.OpenFolder(dir, name); err == nil {
				err = walk(child, path)
				if unix.Close(child); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return walk(o.fd, "")
}

func (m *move) perform() error {
	leaving, err := m.treat(m.from, &m.source.stat, m.source.node)
	if err != nil {
		return err
	}
	var replaced *disk.Stat
	if m.target.fd >= 0 {
		replaced = &m.target.stat
	}
	t, err := m.treat(m.to, replaced, m.target.node)
	if err != nil {
		return err
	}
	if err := m.carryPins(); err != nil {
		return err
	}
	quarantined := false
	if leaving.unkept && t.unkept {
		err = m.outright(t, m.target.fd >= 0 && !m.exchanges(), m.to.Tree, func() error { return disk.Rename(m.from.Place, m.to.Place, m.flags) })
	} else {
		t.Pin = m.lists(m.to) && !leaving.unkept && !leaving.Scratch || m.exchanges() && (m.lists(m.from) || m.lists(m.to))
		// The record of a scratch file's birth is what an undo relies on, and a listed tree has none.
		t.Scratch = t.Scratch && !t.unkept
		if !leaving.Scratch {
			t.Work = min(t.Work, leaving.Work) // a file does not become a tool's own by being moved
		}
		t.Passing = !m.exchanges() && m.target.isScribbledBy(t.Step)
		quarantined, err = t.Rename(m.from.Place, m.to.Place, m.target.fd, m.flags)
	}
	if err != nil {
		return err
	}
	if m.exchanges() {
		m.nodes.rebind(m.from.edge(), m.target.node)
		m.arrived(m.target.node, m.from, t)
		m.moved(m.target.node, m.to.dir, m.from.edge())
		m.endScratch(m.target, m.from)
	} else {
		if m.nodes.rebind(m.from.edge(), nil); m.target.fd >= 0 {
			m.evicted(&m.target, m.to, quarantined)
		}
	}
	m.nodes.rebind(m.to.edge(), m.source.node)
	m.arrived(m.source.node, m.to, t)
	m.moved(m.source.node, m.from.dir, m.to.edge())
	m.endScratch(m.source, m.to)
	return nil
}

// endScratch makes a file that was saved under a name, or moved aside by a save, a version of that path.
func (m *move) endScratch(o occupant, at site) {
	if o.stat.IsRegular() && o.node != nil && at.Tree == "" && !policy.InGitFolder(at.Path) {
		m.nodes.disown(o.node)
	}
}

func (m *move) carryPins() (err error) {
	if m.source.stat.IsDir() {
		err = m.Store.CarryPins(m.from.Path, m.to.Path)
	}
	if err == nil && m.exchanges() && m.target.stat.IsDir() {
		err = m.Store.CarryPins(m.to.Path, m.from.Path)
	}
	return err
}
