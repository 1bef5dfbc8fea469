package locate

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// An Inventory is what a folder held at some point.
type Inventory struct {
	Entries map[string]disk.Stat
	// Doubt says why some entries may be missing, if they may.
	Doubt string
}

// An inventoryBuilder works an inventory out. The first later change to a name tells whether it was there.
type inventoryBuilder struct {
	Inventory
	journal   Journal
	until     time.Time
	mentioned map[string]bool
	// retimed means that a change on record may have set the folder's own time.
	retimed bool
}

// TakeInventory lists the folder that had path after the change numbered seq, which was done by until.
func TakeInventory(j Journal, path string, seq uint64, until time.Time) (Inventory, error) {
	s := &inventoryBuilder{Inventory: Inventory{Entries: map[string]disk.Stat{}}, journal: j, until: until, mentioned: map[string]bool{}}
	for arrived := seq; ; {
		next, err := Next(j, path, seq)
		if err != nil {
			return Inventory{}, err
		}
		if next == nil {
			if err := s.readChanges(path, arrived, math.MaxUint64); err != nil {
				return Inventory{}, err
			}
			s.readDisk(path)
			return s.Inventory, nil
		}
		seq = next.Seq
		onward, moved := next.Carries(path)
		switch {
		case moved:
		case next.Op == journal.OpDiscard:
			s.Doubt = "it is in a regenerable tree, from which files were since deleted"
			continue
		case next.Path == path && next.Replaces():
			err := s.readChanges(path, arrived, seq) // the folder ends here
			return s.Inventory, err
		default:
			s.retimed = s.retimed || next.Path == path && next.Op == journal.OpSetAttrs
			continue
		}
		if err := s.readChanges(path, arrived, seq); err != nil {
			return Inventory{}, err
		}
		path, arrived = onward, seq
	}
}

// readChanges takes in the changes between two numbers, during which the folder had this path.
func (s *inventoryBuilder) readChanges(folder string, after, before uint64) error {
	first := map[string]*disk.Stat{} // nil for a name that was free
	for change, err := range journal.AllHistory(s.journal, journal.HistoryQuery{Path: folder, Below: true, Before: before, Limit: 16}) {
		if err != nil {
			return err
		}
		if change.Seq <= after {
			break
		}
		if change.Op >= journal.OpRebuild || change.Nameless {
			continue
		}
		if dir, base := disk.Split(change.Path); dir == folder {
			if first[base] = nil; change.Before != nil {
				first[base] = &change.Before.Stat
			}
		}
		if dir, base := disk.Split(change.From); dir == folder && change.After != nil {
			first[base] = &change.After.Stat
		}
	}
	for base, stat := range first {
		if !s.mentioned[base] && stat != nil {
			s.add(base, stat)
		}
		s.mentioned[base] = true
	}
	return nil
}

const changedUnguarded = "it was since changed outside guardfs"

// readDisk takes in the entries that no change mentions.
func (s *inventoryBuilder) readDisk(folder string) {
	fd, err := disk.OpenFolder(s.journal.Root(), folder)
	var names []string
	if err == nil {
		defer unix.Close(fd)
		names, err = disk.List(fd)
	}
	if disk.Absent(err) {
		s.Doubt = changedUnguarded
	} else if err != nil {
		s.Doubt = fmt.Sprintf("it cannot be read (%v)", err)
	} else if stat, err := disk.StatFD(fd); err == nil && len(s.mentioned) == 0 && !s.retimed && WrittenAfter(&stat, s.until) {
		s.Doubt = changedUnguarded
	}
	for _, base := range names {
		if s.mentioned[base] {
			continue
		}
		if stat, err := disk.StatAt(fd, base); err != nil {
			s.Doubt = fmt.Sprintf("it cannot be read (%v)", err)
		} else {
			s.add(base, &stat)
		}
	}
}

// add leaves out a file that was written later with no record, since it may have been made then.
func (s *inventoryBuilder) add(base string, stat *disk.Stat) {
	if !stat.IsDir() && WrittenAfter(stat, s.until) {
		s.Doubt = changedUnguarded
		return
	}
	s.Entries[base] = *stat
}
