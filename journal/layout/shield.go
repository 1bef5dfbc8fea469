package layout

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// The modes of a history's folder. A shielded one can be entered and written in, but not listed.
const openMode, shieldedMode = 0o700, 0o300

// A Shield keeps a recursive delete from above, such as one of the home folder, out of all the histories on some
// shelves: no program can list their folders, and so none finds what to delete. Every path in them works as ever.
//
// Each daemon has one, and shares a lock on the shelf. The last to let go gives the folders their mode back, or else the next command does.
// A shield works through descriptors, since a shelf may lie beneath the daemon's own mount.
type Shield struct {
	mu      sync.Mutex
	shelves []int
	// root is for the one user whom no mode stops.
	root rootShield
}

// Shield raises one over the shelves that the workspace knows of, as far as it can.
func (d *Dir) Shield() *Shield {
	s := &Shield{}
	for _, path := range d.shelves() {
		if shelf, err := openShelf(path); err == nil {
			_ = flock(shelf, unix.LOCK_SH) // some file systems have no locks on folders
			s.shelves = append(s.shelves, shelf)
		}
	}
	s.root.raise(d.history)
	s.Extend()
	return s
}

func (d *Dir) shelves() (shelves []string) {
	if d.folder != nil {
		shelves = d.folder.shelves()
	}
	if !d.Inside() {
		shelves = append(shelves, d.history.shelf())
	}
	slices.Sort(shelves)
	return slices.Compact(shelves)
}

func openShelf(path string) (int, error) {
	return unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Extend takes in the histories that were made since.
func (s *Shield) Extend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shelf := range s.shelves {
		eachHistory(shelf, func(at disk.Place, stat *disk.Stat) {
			if _, err := disk.StatPath(shelf, at.Name+"/"+storeName); err == nil {
				setMode(at, stat, shieldedMode)
				s.root.cover(at)
			}
		})
	}
}

// Lower ends the shield, but for those of other daemons.
func (s *Shield) Lower() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.root.lower()
	for _, shelf := range s.shelves {
		_ = flock(shelf, unix.LOCK_UN)
		unshield(shelf)
	}
	s.shelves = nil
}

// unshield closes the shelf, having given its histories their mode back unless a daemon still shields them.
func unshield(shelf int) {
	defer unix.Close(shelf)
	if !errors.Is(flock(shelf, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		eachHistory(shelf, func(at disk.Place, stat *disk.Stat) { setMode(at, stat, openMode) })
	}
}

// ClearShield clears what is left of the shield of a workspace's daemon that has died.
func ClearShield(workspace string) { unshieldAll(Shelves(workspace)) }

func unshieldAll(shelves []string) {
	for _, path := range shelves {
		if shelf, err := openShelf(path); err == nil {
			unshield(shelf)
		}
	}
}

// clearShield spares most commands the search.
func (d *Dir) clearShield() {
	if stat, err := statOf(string(d.history)); err == nil && stat.Perm() == shieldedMode || d.IsMarkedOpen() {
		unshieldAll(d.shelves())
	}
}

func eachHistory(shelf int, visit func(disk.Place, *disk.Stat)) {
	_ = eachEntry(shelf, func(at disk.Place, stat *disk.Stat) error {
		if identity, _ := keysOf(at.Name); identity != "" && stat.IsDir() {
			visit(at, stat)
		}
		return nil
	})
}

func setMode(at disk.Place, stat *disk.Stat, mode uint32) {
	if stat.Perm() != mode {
		_ = unix.Fchmodat(at.Dir, at.Name, mode, 0) // some file systems have no modes
	}
}
