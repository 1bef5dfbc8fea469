//go:build linux

package fusefs

import (
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// guests is the file system of an ordinary user's mount that admits others. The kernel checks each caller's
// own rights, but the daemon acts with its user's. They are fewer than root's, and not another user's to borrow.
type guests struct {
	*FS
	// othersMayCreate lets users other than root make entries, which belong to the daemon's user.
	othersMayCreate bool
	// lending keeps a change of mode from being overwritten when a loan ends.
	lending sync.RWMutex
}

// withGuests returns the file system to serve if the mount admits other users.
func (fs *FS) withGuests(othersMayCreate bool) fuse.RawFileSystem {
	if fs.owner.Uid == 0 {
		return fs
	}
	return &guests{FS: fs, othersMayCreate: othersMayCreate}
}

// unlocked serves root's request with the permissions on these folders that their owner has given up.
func (g *guests) unlocked(in *fuse.InHeader, serve func() fuse.Status, folders ...uint64) fuse.Status {
	if in.Uid != 0 {
		return serve()
	}
	var locked []uint64
	for _, id := range folders {
		if g.isLocked(id) {
			locked = append(locked, id)
		}
	}
	if len(locked) == 0 {
		return serve()
	}
	g.lending.Lock()
	defer g.lending.Unlock()
	for _, id := range locked {
		path, _ := g.nodes.pathOf(g.nodes.get(id))
		inner := serve
		serve = func() (result fuse.Status) {
			err := g.with(id, nameOnly, func(fd int) error {
				return g.Store.LendFolder(fd, path, func() { result = inner() })
			})
			if err != nil {
				return status(err)
			}
			return result
		}
	}
	return serve()
}

func (g *guests) isLocked(id uint64) (locked bool) {
	if n := g.nodes.get(id); n == nil || n.hidden != nil || !n.isDir() {
		return false
	}
	_ = g.with(id, nameOnly, func(fd int) error {
		stat, err := g.Store.Stat(fd, "")
		locked = err == nil && stat.UID == g.owner.Uid && stat.Perm()&0o700 != 0o700
		return err
	})
	return locked
}

// making serves a request for a new entry. A guest's file must not run with the rights of the user who gets it.
func (g *guests) making(in *fuse.InHeader, mode *uint32, serve func() fuse.Status) fuse.Status {
	if in.Uid == g.owner.Uid {
		return serve()
	}
	if in.Uid != 0 && !g.othersMayCreate {
		return fuse.EACCES
	}
	if mode != nil {
		*mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return g.unlocked(in, serve, in.NodeId)
}

func (g *guests) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return g.making(&in.InHeader, &in.Mode, func() fuse.Status { return g.FS.Create(cancel, in, name, out) })
}

func (g *guests) Tmpfile(cancel <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	return g.making(&in.InHeader, &in.Mode, func() fuse.Status { return g.FS.Tmpfile(cancel, in, out) })
}

func (g *guests) Mknod(cancel <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.making(&in.InHeader, &in.Mode, func() fuse.Status { return g.FS.Mknod(cancel, in, name, out) })
}

func (g *guests) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.making(&in.InHeader, nil, func() fuse.Status { return g.FS.Mkdir(cancel, in, name, out) })
}

func (g *guests) Symlink(cancel <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return g.making(in, nil, func() fuse.Status { return g.FS.Symlink(cancel, in, target, name, out) })
}

func (g *guests) Link(cancel <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return g.unlocked(&in.InHeader, func() fuse.Status { return g.FS.Link(cancel, in, name, out) }, in.NodeId)
}

func (g *guests) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	lookup := func() fuse.Status { return g.FS.Lookup(cancel, in, name, out) }
	if result := lookup(); result != fuse.EACCES {
		return result
	}
	return g.unlocked(in, lookup, in.NodeId)
}

func (g *guests) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return g.unlocked(in, func() fuse.Status { return g.FS.Unlink(cancel, in, name) }, in.NodeId)
}

func (g *guests) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return g.unlocked(in, func() fuse.Status { return g.FS.Rmdir(cancel, in, name) }, in.NodeId)
}

func (g *guests) Rename(cancel <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	folders := []uint64{in.NodeId}
	if in.Newdir != in.NodeId && in.Uid == 0 {
		folders = append(folders, in.Newdir)
		// A folder that gets a new parent must be writable itself.
		if moved := g.nodes.child(g.nodes.get(in.NodeId), oldName); moved != nil {
			folders = append(folders, moved.id)
		}
	}
	return g.unlocked(&in.InHeader, func() fuse.Status { return g.FS.Rename(cancel, in, oldName, newName) }, folders...)
}

func (g *guests) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if _, setsMode := in.GetMode(); setsMode {
		g.lending.RLock()
		defer g.lending.RUnlock()
	}
	return g.FS.SetAttr(cancel, in, out)
}
