//go:build linux

package fusefs

import (
	"fmt"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/versions"
	"guardfs/policy"
)

// Under the mount, .guardfs is not the marker but a read-only stand-in that no
// listing shows. A restore reads the versions that it needs from there.
const versionsFolder = "versions"

// VersionPath is where a version can be read, from the mount's root.
func VersionPath(step journal.StepID, seq uint64) string {
	return fmt.Sprintf("%s/%s/%d-%d", policy.StoreName, versionsFolder, step, seq)
}

// A hiddenEntry is something of the past, or a version if it has a step, or else .guardfs or its folder of versions.
type hiddenEntry struct {
	past          *pastEntry
	holdsVersions bool
	step          journal.StepID
	seq           uint64
}

// refusal is the error for any change.
func (e *hiddenEntry) refusal() error {
	if e.past != nil {
		return unix.EROFS
	}
	return unix.EPERM
}

func (fs *FS) isHidden(id uint64) bool {
	n := fs.nodes.get(id)
	return n != nil && n.hidden != nil
}

// hiddenDevice sets the inode numbers of hidden entries apart from real ones.
const hiddenDevice = ^uint64(0)

func (fs *FS) lookupHidden(dir *node, name string, out *fuse.EntryOut) error {
	entry := &hiddenEntry{}
	switch {
	case dir.hidden == nil:
	case !dir.hidden.holdsVersions && name == versionsFolder:
		entry.holdsVersions = true
	case !dir.hidden.holdsVersions && name == pointsFolder:
		return fs.lookupPast(dir, name, out)
	case !dir.hidden.holdsVersions:
		return unix.ENOENT
	default:
		if _, err := fmt.Sscanf(name, "%d-%d", &entry.step, &entry.seq); err != nil || entry.step == 0 {
			return unix.ENOENT
		}
	}
	stat, err := fs.statHidden(entry)
	if err != nil {
		return err
	}
	n, _ := fs.nodes.lookedUp(dir, name, &stat, entry)
	out.NodeId = n.id
	if fs.fillEntryAttr(n, &stat, out); entry.step == 0 {
		out.SetEntryTimeout(longCache)
	}
	return nil
}

func (fs *FS) statHidden(entry *hiddenEntry) (stat disk.Stat, err error) {
	stat = fs.standInFolder()
	if stat.Device = hiddenDevice; entry.holdsVersions {
		stat.ID.Inode = 2
	}
	if entry.step == 0 {
		return stat, nil
	}
	err = fs.withVersion(entry, func(version *versions.Version) error {
		stat.Mode, stat.Links, stat.ID.Inode, stat.Size = unix.S_IFREG|0o400, 1, 3+entry.seq, version.Size()
		stat.Blocks = (stat.Size + 511) / 512
		return nil
	})
	return stat, err
}

func (fs *FS) standInFolder() disk.Stat {
	return disk.Stat{
		Mode: unix.S_IFDIR | 0o500, Links: 2, UID: fs.owner.Uid, GID: fs.owner.Gid, ID: disk.ID{Inode: 1},
		Mtime: fs.began, Atime: fs.began, Ctime: fs.began,
	}
}

// DropVersions lets go of all that is cached of versions, after some were destroyed.
func (fs *FS) DropVersions() {
	fs.past.Forget()
	fs.versions.clear()
	for _, n := range fs.nodes.all() {
		if n.hidden != nil && (!n.isDir() || n.isPast()) {
			fs.server.InodeNotify(n.id, 0, 0)
		}
	}
}
