// Package quarantine holds versions: files as they were before a change.
//
// A version's place encodes its step, its path and its number, and the file
// carries its own mode and times. So the quarantine is a record of its own,
// from which a lost journal can be rebuilt. Nothing in it is ever replaced,
// and a version appears under its name only when it is whole.
package quarantine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
)

const (
	folderName  = "quarantine"
	partialName = "partial" // copies that are not whole yet
)

// Quarantine is the open folder of versions.
type Quarantine struct {
	dir, partial int
	frozen       bool
}

// Open opens the quarantine of the store behind the descriptor, or makes it.
func Open(store int) (*Quarantine, error) {
	dir, err := enter(store, folderName, true)
	if err != nil {
		return nil, err
	}
	partial, err := enter(store, partialName, true)
	if err != nil {
		unix.Close(dir)
		return nil, err
	}
	return &Quarantine{dir: dir, partial: partial}, nil
}

// OpenFrozen opens a quarantine that is to stay as it is. Nothing can be copied into it, and what would be removed stays.
func OpenFrozen(store int) (*Quarantine, error) {
	dir, err := enter(store, folderName, false)
	if err != nil {
		return nil, err
	}
	return &Quarantine{dir: dir, partial: -1, frozen: true}, nil
}

// Close releases the descriptors.
func (q *Quarantine) Close() {
	unix.Close(q.dir)
	unix.Close(q.partial)
}

func enter(parent int, name string, create bool) (int, error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(parent, name, flags, 0)
	if !create || !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return unix.Openat(parent, name, flags, 0)
}

func stepName(step uint64) string { return strconv.FormatUint(step, 10) }

// at calls use with the folder and the name of a version.
func (q *Quarantine) at(key Key, create bool, use func(dir int, name string) error) error {
	folders, name := key.place()
	dir, err := enter(q.dir, stepName(key.Step), create)
	for _, folder := range folders {
		if err != nil {
			break
		}
		parent := dir
		dir, err = enter(parent, folder, create)
		unix.Close(parent)
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(dir, name)
}

// Move takes a file out of the workspace and makes it a version, in one rename.
func (q *Quarantine) Move(key Key, from disk.Place) error {
	return q.at(key, true, func(dir int, name string) error {
		if err := fault.At("move"); err != nil {
			return err
		}
		return disk.Rename(from, disk.Place{Dir: dir, Name: name}, disk.NoReplace)
	})
}

// MoveOut is the inverse of Move. It replaces nothing.
func (q *Quarantine) MoveOut(key Key, to disk.Place) error {
	return q.at(key, false, func(dir int, name string) error {
		return disk.Rename(disk.Place{Dir: dir, Name: name}, to, disk.NoReplace)
	})
}

// Link makes a file a version and leaves it in place, for a rename to replace.
func (q *Quarantine) Link(key Key, from disk.Place) error {
	return q.at(key, true, func(dir int, name string) error {
		if err := fault.At("link"); err != nil {
			return err
		}
		return unix.Linkat(from.Dir, from.Name, dir, name, 0)
	})
}

// Copy makes a version from a regular file, open as src, or from a symlink.
// The version is on disk when Copy returns.
func (q *Quarantine) Copy(key Key, src int, entry *disk.Entry) error {
	name := strconv.FormatUint(key.Seq, 10)
	if err := q.Stage(name, src, entry, true); err != nil {
		return err
	}
	return q.publish(name, key, true)
}

// Write makes a version that holds data. It is on disk when Write returns.
func (q *Quarantine) Write(key Key, data []byte) error {
	name := strconv.FormatUint(key.Seq, 10)
	fd, err := unix.Openat(q.partial, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := errors.Join(fault.At("write index"), disk.WriteAt(fd, data, 0), syncInOrder(fd)); err != nil {
		q.Unstage(name)
		return err
	}
	return q.publish(name, key, true)
}

// Stage makes a copy that is no version yet. Unless it syncs, [Quarantine.SyncAll] must come before Publish.
func (q *Quarantine) Stage(name string, src int, entry *disk.Entry, sync bool) error {
	err := writeCopy(disk.Place{Dir: q.partial, Name: name}, src, entry, sync)
	if err != nil {
		q.Unstage(name)
	}
	return err
}

// Unstage removes a staged copy. One that stays goes with the next crash's.
func (q *Quarantine) Unstage(name string) { _ = unix.Unlinkat(q.partial, name, 0) }

// Publish makes a staged copy a version, which is on disk after [Quarantine.Commit].
func (q *Quarantine) Publish(name string, key Key) error { return q.publish(name, key, false) }

func (q *Quarantine) publish(staged string, key Key, sync bool) error {
	err := q.at(key, true, func(dir int, name string) error {
		if err := fault.At("publish copy"); err != nil {
			return err
		}
		err := disk.Rename(disk.Place{Dir: q.partial, Name: staged}, disk.Place{Dir: dir, Name: name}, disk.NoReplace)
		if err != nil || !sync {
			return err
		}
		return syncInOrder(dir)
	})
	if err != nil {
		q.Unstage(staged)
	}
	return err
}

func writeCopy(at disk.Place, src int, entry *disk.Entry, sync bool) error {
	if !entry.IsRegular() {
		if err := unix.Symlinkat(entry.Target, at.Dir, at.Name); err != nil {
			return err
		}
		times := []unix.Timespec{entry.Atime.Timespec(), entry.Mtime.Timespec()}
		return unix.UtimesNanoAt(at.Dir, at.Name, times, unix.AT_SYMLINK_NOFOLLOW)
	}
	dst, err := unix.Openat(at.Dir, at.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(dst)
	if err := fault.At("copy"); err != nil {
		return err
	}
	if err := disk.Copy(dst, src, entry.Size); err != nil {
		return err
	}
	// The record has all of this too. The time is also how fsck knows a version that was edited.
	if disk.Apply(dst, entry) != nil {
		_ = unix.UtimesNanoAt(at.Dir, at.Name, []unix.Timespec{entry.Atime.Timespec(), entry.Mtime.Timespec()}, 0)
	}
	if !sync {
		return nil
	}
	return syncInOrder(dst)
}

// Scratch returns a new file that has no name.
func (q *Quarantine) Scratch() (int, error) {
	file, err := os.CreateTemp(disk.FDPath(q.partial), "nameless")
	if err != nil {
		return -1, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return -1, err
	}
	return disk.Reopen(int(file.Fd()), unix.O_RDWR)
}

// ClearPartial removes the copies that a crash cut short. Their originals were not yet touched.
func (q *Quarantine) ClearPartial() error {
	names, err := disk.List(q.partial)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(disk.FDPath(q.partial)+"/"+name))
	}
	return err
}

// Find returns a descriptor that names a version and gives no access to it.
func (q *Quarantine) Find(key Key) (fd int, err error) {
	err = q.at(key, false, func(dir int, name string) error {
		fd, err = disk.Place{Dir: dir, Name: name}.Open()
		return err
	})
	return fd, err
}

// Remove destroys a version. One that is not there is no error.
func (q *Quarantine) Remove(key Key) error {
	if q.frozen {
		return nil
	}
	err := q.at(key, false, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
	if disk.Absent(err) {
		return nil
	}
	return err
}

// RemoveStep destroys every version of a step.
func (q *Quarantine) RemoveStep(step uint64) error {
	if err := fault.At("remove versions"); err != nil || q.frozen {
		return err
	}
	return os.RemoveAll(disk.FDPath(q.dir) + "/" + stepName(step))
}

// Has reports whether the step's number is taken.
func (q *Quarantine) Has(step uint64) bool {
	_, err := disk.StatAt(q.dir, stepName(step))
	return err == nil
}

// Steps returns the numbers of the steps that have a folder, rising, and the
// names of anything else that lies there.
func (q *Quarantine) Steps() (steps []uint64, strangers []string, err error) {
	names, err := disk.List(q.dir)
	for _, name := range names {
		if step, err := strconv.ParseUint(name, 10, 63); err == nil && step > 0 && stepName(step) == name {
			steps = append(steps, step)
		} else {
			strangers = append(strangers, name)
		}
	}
	slices.Sort(steps)
	return steps, strangers, err
}

// Versions returns a step's versions by their numbers, and the names that are none.
func (q *Quarantine) Versions(step uint64) (versions map[uint64]Key, strangers []string, err error) {
	versions = map[uint64]Key{}
	var walk func(parent int, folder, pieces string) error
	walk = func(parent int, folder, pieces string) error {
		dir, err := enter(parent, folder, false)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		names, err := disk.List(dir)
		for _, name := range names {
			if piece, ok := strings.CutPrefix(name, pieceMark); ok {
				err = errors.Join(err, walk(dir, name, pieces+piece))
			} else if key, ok := parse(step, pieces, name); ok && versions[key.Seq] == (Key{}) {
				versions[key.Seq] = key
			} else {
				strangers = append(strangers, fmt.Sprintf("%d/%s", step, name))
			}
		}
		return err
	}
	if err = walk(q.dir, stepName(step), ""); disk.Absent(err) {
		err = nil
	}
	return versions, strangers, err
}

// Commit waits until the file system has made all earlier renames, links and
// creations durable. ext4 and XFS log those in order, so syncing one new
// change syncs them all, without the cost of flushing everybody's data.
func (q *Quarantine) Commit() error {
	if q.frozen {
		return nil
	}
	if err := unix.UtimesNanoAt(q.dir, ".", nil, 0); err != nil {
		return err
	}
	return syncNow(q.dir)
}

// SyncAll flushes the whole file system, the workspace's data included.
func (q *Quarantine) SyncAll() error { return syncAll(q.dir) }
