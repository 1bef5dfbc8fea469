//go:build linux

package fusefs

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/pnpm"
	"guardfs/journal"
	"guardfs/policy"
)

// entryCost is about what a new entry takes on disk.
const entryCost = 4096

// A newEntry is a request to make something.
type newEntry struct {
	name        string
	mode, umask uint32
	make        func(at disk.Place, mode uint32) error
	made        func(*node) // optional; runs before any other request can see the node
}

func (fs *FS) create(in *fuse.InHeader, entry newEntry, out *fuse.EntryOut) fuse.Status {
	r := fs.begin(in)
	r.isPlaceholder = func(at disk.Place) bool {
		return fs.Callers.MakesPlaceholder(r.who, at.Path, entry.mode&unix.S_IFMT == unix.S_IFDIR)
	}
	return r.atName(in.NodeId, entry.name, func(s site) error {
		if err := fs.Store.Spend(entryCost); err != nil {
			return err
		}
		t, err := r.treat(s, nil, nil)
		if err != nil {
			return err
		}
		mode := masked(s.Dir, entry.mode, entry.umask)
		act := func() error { return fs.onBehalfOf(in.Owner, func() error { return entry.make(s.Place, mode) }) }
		var stat disk.Stat
		var ref journal.Ref
		log := r.logAt(s)
		if t.ByDatabase = log.suffix == policy.SQLiteLog && r.allows(log.of); t.ByDatabase {
			log.of.database.due.Store(true)
		}
		// From another file system, a move arrives as a new file.
		t.Pin = slices.Contains(r.who.Names, "mv") && r.lists(s)
		if t.unkept = t.unkept && !t.Pin; t.unkept {
			if err = r.outright(t, false, s.Tree, act); err == nil {
				stat, err = disk.StatAt(s.Dir, s.Name)
			}
		} else {
			ref, stat, err = t.Create(s.Place, mode&unix.S_IFMT, act)
		}
		if err != nil {
			return err
		}
		n := fs.introduce(s.dir, s.Place, &stat, out)
		fs.nodes.noteEvidence(s.dir, s.Name)
		fs.nodes.setBorn(n, r.who, t.Step, r.Store.NextStep())
		n.mu.Lock()
		defer n.mu.Unlock()
		if !t.unkept && !n.isDir() { // a folder's attributes change with its entries, which have records of their own
			n.writing = &run{ref: ref, made: true, step: t.Step, next: r.Store.NextStep(), by: r.who, log: log}
			n.writing.Last = time.Now()
		}
		if entry.made != nil {
			entry.made(n)
		}
		return nil
	})
}

// masked applies the caller's umask, which a default ACL on the folder overrides.
func masked(dir int, mode, umask uint32) uint32 {
	if mode&umask != 0 {
		if _, err := unix.Getxattr(disk.FDPath(dir), "system.posix_acl_default", nil); err != nil {
			return mode &^ umask
		}
	}
	return mode
}

// onBehalfOf makes what create makes belong to the caller, when root serves
// another user. The thread keeps root's rights, since the kernel has checked the caller's.
func (fs *FS) onBehalfOf(caller fuse.Owner, create func() error) error {
	if caller == fs.owner || fs.owner.Uid != 0 {
		return create()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var rights [2]unix.CapUserData
	if err := unix.Capget(&header, &rights[0]); err != nil {
		return err
	}
	become := func(owner fuse.Owner) error {
		return errors.Join(unix.Setfsgid(int(owner.Gid)), unix.Setfsuid(int(owner.Uid)), unix.Capset(&header, &rights[0]))
	}
	defer become(fs.owner) //nolint:errcheck // root can always become root again
	if err := become(caller); err != nil {
		return err
	}
	return create()
}

// Create makes a regular file. Its descriptor is cached at once, since the
// file's mode may not allow another.
func (fs *FS) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	fd := -1
	result := fs.create(&in.InHeader, newEntry{
		name: name, mode: in.Mode, umask: in.Umask,
		make: func(at disk.Place, mode uint32) (err error) {
			fd, err = unix.Openat(at.Dir, at.Name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode&^unix.S_IFMT)
			return err
		},
		made: func(n *node) {
			fs.handOut(n, fd, in.Flags, &out.OpenOut)
			if in.Flags&unix.O_ACCMODE == unix.O_WRONLY && fs.writesDirectly {
				out.Fh, out.OpenFlags = out.Fh|directHandle, out.OpenFlags|fuse.FOPEN_DIRECT_IO
			}
		},
	}, &out.EntryOut)
	if !result.Ok() && fd >= 0 {
		unix.Close(fd)
	}
	if result == fuse.Status(unix.EEXIST) && in.Flags&unix.O_EXCL == 0 {
		return fuse.Status(unix.ESTALE) // it appeared beneath the mount: the kernel looks again and opens it
	}
	return result
}

// Tmpfile makes a file with no name. It enters the journal if it is ever linked.
func (fs *FS) Tmpfile(_ <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	return status(fs.inFolder(in.NodeId, nameOnly, func(dir *node, dirFD int) error {
		if dir.hidden != nil {
			return dir.hidden.refusal()
		}
		var fd int
		err := fs.onBehalfOf(in.Owner, func() (err error) {
			fd, err = unix.Openat(dirFD, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC|int(in.Flags&unix.O_EXCL), masked(dirFD, in.Mode, in.Umask)&^unix.S_IFMT)
			return err
		})
		if err != nil {
			return err
		}
		stat, err := disk.StatFD(fd)
		if err != nil {
			unix.Close(fd)
			return err
		}
		n, _ := fs.nodes.lookedUp(nil, "", &stat, nil)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.unlinked = true
		fs.nodes.mu.Lock()
		n.lastPath = "(temporary)"
		fs.nodes.mu.Unlock()
		fs.handOut(n, fd, in.Flags, &out.OpenOut)
		out.NodeId = n.id
		fs.fillEntryAttr(n, &stat, &out.EntryOut)
		return nil
	}))
}

// Mkdir makes a folder.
func (fs *FS) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(&in.InHeader, newEntry{
		name: name, mode: in.Mode | unix.S_IFDIR, umask: in.Umask,
		make: func(at disk.Place, mode uint32) error { return unix.Mkdirat(at.Dir, at.Name, mode&^unix.S_IFMT) },
	}, out)
}

// Mknod makes a FIFO, a socket, a device or an empty file.
func (fs *FS) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	if in.Mode == copyMode {
		// In doubt it is a recovery, which would take an empty file for the one that it asked for.
		if r := fs.begin(&in.InHeader); fs.Callers.MayBeRecovering(r.who) {
			return r.copyVersion(name, out)
		}
	}
	return fs.create(&in.InHeader, newEntry{
		name: name, mode: in.Mode, umask: in.Umask,
		make: func(at disk.Place, mode uint32) error { return unix.Mknodat(at.Dir, at.Name, mode, int(in.Rdev)) },
	}, out)
}

// Symlink makes a symlink.
func (fs *FS) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(in, newEntry{
		name: name, mode: unix.S_IFLNK,
		make: func(at disk.Place, _ uint32) error { return unix.Symlinkat(target, at.Dir, at.Name) },
	}, out)
}

// Link gives a file one more name.
func (fs *FS) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	if fs.misleadsPnpm(in, name) {
		return fuse.EXDEV
	}
	r := fs.begin(&in.InHeader)
	return r.atName(in.NodeId, name, func(s site) error {
		n := fs.nodes.get(in.Oldnodeid)
		if n == nil {
			return unix.ESTALE
		}
		if n.hidden != nil {
			return r.moveBack(n, s, out)
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		source, err := r.siteOf(n) // a protected file gets no name that is not protected
		if err != nil {
			return err
		}
		d, err := fs.open(n, nameOnly)
		if err != nil {
			return err
		}
		defer d.release()
		stat, err := disk.StatFD(d.fd)
		if err == nil {
			err = fs.part(n, d.fd, &stat)
		}
		if err != nil {
			return err
		}
		t, err := r.treat(s, nil, n)
		if err != nil {
			return err
		}
		if t.unkept && (source.Listed && !fs.Store.Pinned(source.Path) || n.unlinked) {
			err = r.outright(t, false, s.Tree, func() error { return disk.Link(d.fd, s.Place) })
		} else {
			if source.dir == nil {
				source.Path = ""
			}
			if t.Pin = r.lists(s) && !t.Scratch && !t.recovering; source.dir != nil && source.Tree == "" {
				t.Work = policy.AnyonesWork
			}
			err = t.Link(d.fd, source.Path, s.Place)
		}
		if err != nil {
			return err
		}
		r.arrived(n, s, t)
		n.unlinked = false
		fs.nodes.rebind(s.edge(), n) // a copy-up may have given it another identity
		return fs.lookup(s.dir, s.Dir, s.Name, out)
	})
}

// arrived notes that an existing file has come to a site, by link or rename.
func (r request) arrived(n *node, s site, t treatment) {
	r.nodes.noteEvidence(s.dir, s.Name)
	if n != nil {
		n.writing = nil // its newest record is now this one
	}
	if !r.nodes.touchedBy(n, r.who, t.Step, r.Store.NextStep()) {
		for _, above := range s.levels {
			r.nodes.disown(above.dir)
		}
	}
}

// misleadsPnpm reports whether a link is the trial whose success would have pnpm start a store in the workspace.
func (fs *FS) misleadsPnpm(in *fuse.LinkIn, name string) bool {
	source := fs.nodes.get(in.Oldnodeid)
	if source == nil || !pnpm.IsTrialName(name) {
		return false
	}
	path, _ := fs.nodes.pathOf(source)
	if _, base := disk.Split(path); !pnpm.IsTrialName(base) {
		return false
	}
	var attr fuse.AttrOut
	_, err := fs.describe(source.id, &attr)
	return err == nil && attr.Size == 0 && pnpm.StoreIsOutside(int(in.Pid), fs.Workspace)
}
