package locate

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/rewind"
)

// An Occupant is what a path held at some point, followed to where its bytes are now.
type Occupant struct {
	// File is nil if the path held nothing, or if it is not known what. A plan can make it anew, unless there is a Problem.
	File *rewind.File
	Source
	Problem string
}

// Before returns what path held just before a change. The first change from then on that tells of it says
// what that was, or else the disk does. A file that was written after until is not as it was then.
func Before(j Journal, path string, change *journal.Change, until time.Time) (_ Occupant, err error) {
	const unknown = "it was since written to, and no record says how it was then"
	isNewer := func(stat *disk.Stat) bool { return !stat.IsDir() && WrittenAfter(stat, until) }
	for first := change; ; {
		onward, moved := change.Carries(path)
		var was *disk.Stat
		switch {
		case change.Op >= journal.OpRebuild || change.Nameless:
		case FoundBy(change, path) != nil:
			was = FoundBy(change, path)
		case moved:
		case disk.Within(path, change.Path) && change.Op != journal.OpSetAttrs:
			return Occupant{}, nil // it or its folder was yet to come, or had to be empty
		}
		switch path = onward; {
		case was == nil:
		case isNewer(was) && change != first:
			return Occupant{Problem: unknown}, nil
		case !moved && change.Path == path && change.Replaces():
			return replacedBy(j, change), nil
		default:
			step, err := journal.FindStep(j, change.Step)
			if err != nil {
				return Occupant{}, err
			}
			mark := Mark{Path: path, Seq: change.Seq, Left: *was, Until: step.DoneBy()}
			if change.Op == journal.OpSetAttrs && change.After != nil {
				mark.Left = change.After.Stat
			}
			return follows(j, mark, was), nil
		}
		seq := change.Seq
		if change, err = Next(j, path, seq); err != nil {
			return Occupant{}, err
		}
		if change != nil {
			continue
		}
		now, err := disk.StatPath(j.Root(), path)
		switch {
		case disk.Absent(err):
			return Occupant{}, nil
		case err != nil:
			return Occupant{Problem: "it cannot be read (" + err.Error() + ")"}, nil
		case isNewer(&now):
			return Occupant{Problem: unknown}, nil
		}
		return At(j, Mark{Path: path, Seq: seq, Left: now, Until: until}), nil
	}
}

// At returns the file of a mark.
func At(j Journal, mark Mark) Occupant { return follows(j, mark, &mark.Left) }

func replacedBy(j Journal, change *journal.Change) Occupant {
	o := Occupant{File: &rewind.File{Type: change.Before.Type(), Was: change.Before, Source: change}}
	if !change.Before.IsDir() {
		o.Source, o.Problem = Earlier(j, o.File)
	}
	return o
}

// follows finds the bytes of a mark, for a file that is wanted with the attributes of was.
func follows(j Journal, mark Mark, was *disk.Stat) Occupant {
	entry := &disk.Entry{Stat: *was}
	// Bytes that are still in the workspace are found again as those of a version that was moved back there.
	o := Occupant{File: &rewind.File{Type: was.Type(), Was: entry, Source: &journal.Change{
		Seq: mark.Seq, Path: mark.Path, Before: entry,
		Content: journal.Returned, Return: &journal.Return{Path: mark.Path, Seq: mark.Seq, Stat: mark.Left},
	}}}
	if was.IsDir() {
		o.File.Mtime = &entry.Mtime
		return o
	}
	switch o.Source, o.Problem = Later(j, mark); {
	case o.Version != nil:
		o.File.Source, entry.Xattrs, entry.Target = o.Version, o.Version.Before.Xattrs, o.Version.Before.Target
	case o.Path != "":
		if fd, err := disk.OpenPath(j.Root(), o.Path); err == nil {
			defer unix.Close(fd)
			now, _ := disk.Describe(fd) // of a file that cannot be read, the copy will say so
			entry.Xattrs, entry.Target = now.Xattrs, now.Target
			o.File.Source.Return = &journal.Return{Path: o.Path, Seq: math.MaxInt64, Stat: now.Stat}
		}
	case was.Type() != unix.S_IFLNK && (!was.IsRegular() || was.Size == 0):
		o.Problem = "" // the record is all of it
	}
	return o
}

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
