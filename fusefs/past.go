//go:build linux

package fusefs

import (
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// .guardfs/at/POINT is the workspace as it was then. Its nodes stand for paths, and
// have no descriptors. The past may be slow to answer, so no lock is held while it is
// asked, but for that of a folder which is being listed.
const pointsFolder = "at"

// pastCache bounds how long a file is shown after it has changed unguarded.
const pastCache = time.Second

// pastDevice sets these inode numbers apart from real ones.
const pastDevice = hiddenDevice - 1

// A pastEntry is a path at a moment, or with no point, the folder of points.
type pastEntry struct {
	point, moment, path string
	// listing is kept between the requests that read it. The node's lock guards it.
	listing []fuse.DirEntry
}

func (n *node) isPast() bool { return n.hidden != nil && n.hidden.past != nil }

// pastOf returns a node if it is of the past.
func (fs *FS) pastOf(id uint64) *node {
	if n := fs.nodes.get(id); n != nil && n.isPast() {
		return n
	}
	return nil
}

func (e *pastEntry) holdsPoints() bool { return e.point == "" }

// inode goes by the point too, since two names of one moment are two folders to the kernel.
func (e *pastEntry) inode() uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(e.point + "\x00" + e.moment + "\x00" + e.path))
	return sum.Sum64()
}

func (e *pastEntry) child(name string) *pastEntry {
	return &pastEntry{point: e.point, moment: e.moment, path: disk.Join(e.path, name)}
}

func (fs *FS) statPast(e *pastEntry) (entry disk.Entry, err error) {
	if e.holdsPoints() {
		entry.Stat = fs.standInFolder()
	} else if entry, err = fs.past.Stat(e.moment, e.path); err != nil {
		return entry, err
	}
	// Which names were links of one file is not known, nor how many folders a folder had.
	entry.Device, entry.ID, entry.Links = pastDevice, disk.ID{Inode: e.inode()}, 1
	return entry, nil
}

func (fs *FS) lookupPast(dir *node, name string, out *fuse.EntryOut) (err error) {
	entry := &pastEntry{}
	switch above := dir.hidden.past; {
	case above == nil:
	case above.holdsPoints():
		entry.point = name
		if entry.moment, err = fs.past.Moment(name); err != nil {
			return err
		}
	default:
		entry = above.child(name)
	}
	found, err := fs.statPast(entry)
	if err != nil {
		return err
	}
	n, _ := fs.nodes.lookedUp(dir, name, &found.Stat, &hiddenEntry{past: entry})
	out.NodeId = n.id
	fs.fillEntryAttr(n, &found.Stat, out)
	out.SetEntryTimeout(pastCache)
	out.SetAttrTimeout(pastCache)
	return nil
}

// ForgetPoint has the kernel ask anew what a checkpoint's name leads to.
func (fs *FS) ForgetPoint(name string) {
	if store := fs.nodes.child(fs.nodes.root, policy.StoreName); store != nil {
		if points := fs.nodes.child(store, pointsFolder); points != nil {
			fs.server.EntryNotify(points.id, name)
		}
	}
}

func (fs *FS) describePast(n *node, out *fuse.AttrOut) error {
	entry, err := fs.statPast(n.hidden.past)
	if err != nil {
		return err
	}
	fs.fillAttr(n, &entry.Stat, out)
	out.SetTimeout(pastCache)
	return nil
}

func (fs *FS) listPast(n *node, offset uint64, add func(fuse.DirEntry) bool) (err error) {
	e := n.hidden.past
	n.mu.Lock()
	defer n.mu.Unlock()
	if offset == 0 || e.listing == nil {
		if e.listing, err = fs.readPastFolder(e); err != nil {
			return err
		}
	}
	if offset >= uint64(len(e.listing)) {
		e.listing = nil
		fs.server.InodeNotify(n.id, 0, 0) // the kernel would keep the listing for as long as the folder's time stays
		return nil
	}
	for _, entry := range e.listing[offset:] {
		if !add(entry) {
			break
		}
	}
	return nil
}

func (fs *FS) readPastFolder(e *pastEntry) (listing []fuse.DirEntry, err error) {
	types := map[string]uint32{}
	if e.holdsPoints() {
		var points []string
		points, err = fs.past.Points()
		for _, point := range points {
			types[point] = unix.S_IFDIR
		}
	} else {
		types, err = fs.past.List(e.moment, e.path)
	}
	for i, name := range append([]string{".", ".."}, slices.Sorted(maps.Keys(types))...) {
		entry := fuse.DirEntry{Name: name, Mode: types[name], Ino: fs.inodeNumber(pastDevice, e.child(name).inode()), Off: uint64(i) + 1}
		if i < 2 {
			entry.Mode = unix.S_IFDIR
		}
		listing = append(listing, entry)
	}
	return listing, err
}
