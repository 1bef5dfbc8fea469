package past

import (
	"maps"
	"slices"
	"sync"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// A lookout notes what changes touch. Each is noted before it reaches the disk.
type lookout struct {
	mu sync.Mutex
	// folders is nil once there were too many changes, and then everything counts as touched.
	folders map[string]*touchedFolder
	linked  map[disk.ID]bool // files with several names
	count   int
}

type touchedFolder struct {
	entries map[string]touch
	mtime   *disk.Time // before its time first moved
}

// A touch is the first change to an entry.
type touch struct {
	step journal.StepID
	seq  uint64
	// relinked means that this or a later change made the name come, go or lead elsewhere.
	relinked bool
}

func newLookout() *lookout {
	return &lookout{folders: map[string]*touchedFolder{}, linked: map[disk.ID]bool{}}
}

func (l *lookout) note(change *journal.Change) {
	const most = 100_000
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count++; l.count > most {
		l.folders, l.linked = nil, nil
		return
	}
	l.noteEntry(change, change.Path, change.Parent)
	if change.From != "" {
		l.noteEntry(change, change.From, change.FromParent)
	}
	if before := change.Before; before != nil && before.IsDir() {
		l.noteTime(change.Path, &before.Mtime)
	} else if before != nil && before.Links > 1 {
		l.linked[before.ID] = true
	}
}

func (l *lookout) noteEntry(change *journal.Change, path string, parentTime *disk.Time) {
	dir, name := disk.Split(path)
	entries := l.noteTime(dir, parentTime).entries
	first, known := entries[name]
	if !known {
		first = touch{step: change.Step, seq: change.Seq}
	}
	first.relinked = first.relinked || parentTime != nil
	entries[name] = first
}

func (l *lookout) noteTime(dir string, mtime *disk.Time) *touchedFolder {
	folder := l.folders[dir]
	if folder == nil {
		folder = &touchedFolder{entries: map[string]touch{}}
		l.folders[dir] = folder
	}
	if folder.mtime == nil {
		folder.mtime = mtime
	}
	return folder
}

// entry is called with mu held.
func (l *lookout) entry(path string) (first touch, touched bool) {
	dir, name := disk.Split(path)
	if folder := l.folders[dir]; folder != nil {
		first, touched = folder.entries[name]
	}
	return first, touched
}

// displaced reports whether a path, or a folder above it, may lead elsewhere now.
func (l *lookout) displaced(path string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; path != ""; path, _ = disk.Split(path) {
		if first, _ := l.entry(path); first.relinked {
			return true
		}
	}
	return l.folders == nil
}

// outdated reports whether anything has happened to a path, or to its file through another link.
func (l *lookout) outdated(path string, id disk.ID) bool {
	l.mu.Lock()
	_, touched := l.entry(path)
	l.mu.Unlock()
	return touched || l.changedByLink(id) || l.displaced(path)
}

func (l *lookout) changedByLink(id disk.ID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.linked[id]
}

// firstTouch reports alone if the path was touched, and the folders above it have stayed.
func (l *lookout) firstTouch(path string) (first touch, alone bool) {
	l.mu.Lock()
	first, touched := l.entry(path)
	l.mu.Unlock()
	dir, _ := disk.Split(path)
	return first, touched && !l.displaced(dir)
}

// touchedIn returns the entries of a folder that were touched.
func (l *lookout) touchedIn(dir string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if folder := l.folders[dir]; folder != nil {
		isRoot := func(name string) bool { return name == "" } // which is filed as its own entry
		return slices.DeleteFunc(slices.Collect(maps.Keys(folder.entries)), isRoot)
	}
	return nil
}

// folderTime returns the modification time that a folder had before the changes, if they moved it.
func (l *lookout) folderTime(dir string) *disk.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if folder := l.folders[dir]; folder != nil {
		return folder.mtime
	}
	return nil
}
