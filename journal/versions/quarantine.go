// Package versions holds the bytes of versions: files as they were before a change. It alone knows
// that one lies whole in the quarantine, and another as an index there to blocks in a pool.
//
// A version's place encodes its step, its path and its number, and the file
// carries its own mode and times. So the quarantine is a record of its own,
// from which a lost journal can be rebuilt. Nothing in it is ever replaced,
// and a version appears under its name only when it is whole.
package versions

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/versions/internal/pool"
)

const (
	folderName  = "quarantine"
	partialName = "partial" // copies that are not whole yet
)

// A Store is the open quarantine, with its pools.
type Store struct {
	dir, partial int
	pools        pool.Folder
	frozen       bool
	spend        func(bytes int64) error
	reopen       Reopener

	// pooling is held for reading while blocks have no index yet, and for writing by a sweep.
	pooling      sync.RWMutex
	reflinkProbe sync.Once
	hasReflinks  bool
}

// A Reopener opens for reading the file that a descriptor names, whatever its mode.
type Reopener func(fd int, path string) (int, error)

// Open opens the quarantine of the store behind the descriptor, or makes it. spend admits what a pool is to grow by.
func Open(store int, spend func(bytes int64) error, reopen Reopener) (*Store, error) {
	dir, err := enter(store, folderName, true)
	if err != nil {
		return nil, err
	}
	partial, err := enter(store, partialName, true)
	if err != nil {
		unix.Close(dir)
		return nil, err
	}
	return &Store{dir: dir, partial: partial, pools: pool.Folder(store), spend: spend, reopen: reopen}, nil
}

// OpenFrozen opens a quarantine that is to stay as it is. Nothing can be copied into it, and what would be removed stays.
func OpenFrozen(store int, reopen Reopener) (*Store, error) {
	dir, err := enter(store, folderName, false)
	if err != nil {
		return nil, err
	}
	return &Store{dir: dir, partial: -1, pools: pool.Folder(store), frozen: true, reopen: reopen}, nil
}

// Close releases the descriptors.
func (s *Store) Close() {
	unix.Close(s.dir)
	unix.Close(s.partial)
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
func (s *Store) at(key Key, create bool, use func(dir int, name string) error) error {
	folders, name := key.place()
	dir, err := enter(s.dir, stepName(key.Step), create)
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
func (s *Store) Move(key Key, from disk.Place) error {
	return s.at(key, true, func(dir int, name string) error {
		if err := fault.At("move"); err != nil {
			return err
		}
		return disk.Rename(from, disk.Place{Dir: dir, Name: name}, disk.NoReplace)
	})
}

// MoveOut is the inverse of Move. It replaces nothing.
func (s *Store) MoveOut(key Key, to disk.Place) error {
	return s.at(key, false, func(dir int, name string) error {
		return disk.Rename(disk.Place{Dir: dir, Name: name}, to, disk.NoReplace)
	})
}

// Link makes a file a version and leaves it in place, for a rename to replace.
func (s *Store) Link(key Key, from disk.Place) error {
	return s.at(key, true, func(dir int, name string) error {
		if err := fault.At("link"); err != nil {
			return err
		}
		return unix.Linkat(from.Dir, from.Name, dir, name, 0)
	})
}

// Copy makes a version from a regular file, open as src, or from a symlink.
// The version is on disk when Copy returns.
func (s *Store) Copy(key Key, src int, entry *disk.Entry) error {
	name := strconv.FormatUint(key.Seq, 10)
	if err := s.Stage(name, src, entry, true); err != nil {
		return err
	}
	return s.publish(name, key, true)
}

// write makes a version that holds data. It is on disk when write returns.
func (s *Store) write(key Key, data []byte) error {
	name := strconv.FormatUint(key.Seq, 10)
	fd, err := unix.Openat(s.partial, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := errors.Join(fault.At("write index"), disk.WriteAt(fd, data, 0), syncInOrder(fd)); err != nil {
		s.Unstage(name)
		return err
	}
	return s.publish(name, key, true)
}

// Stage makes a copy that is no version yet. Unless it syncs, [Store.SyncAll] must come before Publish.
func (s *Store) Stage(name string, src int, entry *disk.Entry, sync bool) error {
	err := writeCopy(disk.Place{Dir: s.partial, Name: name}, src, entry, sync)
	if err != nil {
		s.Unstage(name)
	}
	return err
}

// Unstage removes a staged copy. One that stays goes with the next crash's.
func (s *Store) Unstage(name string) { _ = unix.Unlinkat(s.partial, name, 0) }

// Publish makes a staged copy a version, which is on disk after [Store.Commit].
func (s *Store) Publish(name string, key Key) error { return s.publish(name, key, false) }

func (s *Store) publish(staged string, key Key, sync bool) error {
	err := s.at(key, true, func(dir int, name string) error {
		if err := fault.At("publish copy"); err != nil {
			return err
		}
		err := disk.Rename(disk.Place{Dir: s.partial, Name: staged}, disk.Place{Dir: dir, Name: name}, disk.NoReplace)
		if err != nil || !sync {
			return err
		}
		return syncInOrder(dir)
	})
	if err != nil {
		s.Unstage(staged)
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
func (s *Store) Scratch() (int, error) {
	file, err := os.CreateTemp(disk.FDPath(s.partial), "nameless")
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
func (s *Store) ClearPartial() error {
	names, err := disk.List(s.partial)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(disk.FDPath(s.partial)+"/"+name))
	}
	return err
}

// Find returns a descriptor that names a version and gives no access to it.
func (s *Store) Find(key Key) (fd int, err error) {
	err = s.at(key, false, func(dir int, name string) error {
		fd, err = disk.Place{Dir: dir, Name: name}.Open()
		return err
	})
	return fd, err
}

// Remove destroys a version. One that is not there is no error.
func (s *Store) Remove(key Key) error {
	if s.frozen {
		return nil
	}
	err := s.at(key, false, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
	if disk.Absent(err) {
		return nil
	}
	return err
}

// RemoveStep destroys every version of a step.
func (s *Store) RemoveStep(step uint64) error {
	if err := fault.At("remove versions"); err != nil || s.frozen {
		return err
	}
	return os.RemoveAll(disk.FDPath(s.dir) + "/" + stepName(step))
}

// Has reports whether the step's number is taken.
func (s *Store) Has(step uint64) bool {
	_, err := disk.StatAt(s.dir, stepName(step))
	return err == nil
}

// Steps returns the numbers of the steps that have a folder, rising, and the
// names of anything else that lies there.
func (s *Store) Steps() (steps []uint64, strangers []string, err error) {
	names, err := disk.List(s.dir)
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
func (s *Store) Versions(step uint64) (versions map[uint64]Key, strangers []string, err error) {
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
	if err = walk(s.dir, stepName(step), ""); disk.Absent(err) {
		err = nil
	}
	return versions, strangers, err
}

// Commit waits until the file system has made all earlier renames, links and
// creations durable. ext4 and XFS log those in order, so syncing one new
// change syncs them all, without the cost of flushing everybody's data.
func (s *Store) Commit() error {
	if s.frozen {
		return nil
	}
	if err := unix.UtimesNanoAt(s.dir, ".", nil, 0); err != nil {
		return err
	}
	return syncNow(s.dir)
}

// SyncAll flushes the whole file system, the workspace's data included.
func (s *Store) SyncAll() error { return syncAll(s.dir) }
