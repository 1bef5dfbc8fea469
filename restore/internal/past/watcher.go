package past

import (
	"maps"
	"slices"
	"sync"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// A watcher notes what changes touch. Each is noted before it reaches the disk.
type watcher struct {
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

func newWatcher() *watcher {
	return &watcher{folders: map[string]*touchedFolder{}, linked: map[disk.ID]bool{}}
}

func (w *watcher) note(change *journal.Change) {
	const most = 100_000
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.count++; w.count > most {
		w.folders, w.linked = nil, nil
		return
	}
	w.noteEntry(change, change.Path, change.Parent)
	if change.From != "" {
		w.noteEntry(change, change.From, change.FromParent)
	}
	if before := change.Before; before != nil && before.IsDir() {
		w.noteTime(change.Path, &before.Mtime)
	} else if before != nil && before.Links > 1 {
		w.linked[before.ID] = true
	}
}

func (w *watcher) noteEntry(change *journal.Change, path string, parentTime *disk.Time) {
	dir, name := disk.Split(path)
	entries := w.noteTime(dir, parentTime).entries
	first, known := entries[name]
	if !known {
		first = touch{step: change.Step, seq: change.Seq}
	}
	first.relinked = first.relinked || parentTime != nil
	entries[name] = first
}

func (w *watcher) noteTime(dir string, mtime *disk.Time) *touchedFolder {
	folder := w.folders[dir]
	if folder == nil {
		folder = &touchedFolder{entries: map[string]touch{}}
		w.folders[dir] = folder
	}
	if folder.mtime == nil {
		folder.mtime = mtime
	}
	return folder
}

// entry is called with mu held.
func (w *watcher) entry(path string) (first touch, touched bool) {
	dir, name := disk.Split(path)
	if folder := w.folders[dir]; folder != nil {
		first, touched = folder.entries[name]
	}
	return first, touched
}

// displaced reports whether a path, or a folder above it, may lead elsewhere now.
func (w *watcher) displaced(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; path != ""; path, _ = disk.Split(path) {
		if first, _ := w.entry(path); first.relinked {
			return true
		}
	}
	return w.folders == nil
}

// outdated reports whether anything has happened to a path, or to its file through another link.
func (w *watcher) outdated(path string, id disk.ID) bool {
	w.mu.Lock()
	_, touched := w.entry(path)
	w.mu.Unlock()
	return touched || w.changedByLink(id) || w.displaced(path)
}

func (w *watcher) changedByLink(id disk.ID) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.linked[id]
}

// firstTouch reports alone if the path was touched, and the folders above it have stayed.
func (w *watcher) firstTouch(path string) (first touch, alone bool) {
	w.mu.Lock()
	first, touched := w.entry(path)
	w.mu.Unlock()
	dir, _ := disk.Split(path)
	return first, touched && !w.displaced(dir)
}

// touchedIn returns the entries of a folder that were touched.
func (w *watcher) touchedIn(dir string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if folder := w.folders[dir]; folder != nil {
		isRoot := func(name string) bool { return name == "" } // which is filed as its own entry
		return slices.DeleteFunc(slices.Collect(maps.Keys(folder.entries)), isRoot)
	}
	return nil
}

// folderTime returns the modification time that a folder had before the changes, if they moved it.
func (w *watcher) folderTime(dir string) *disk.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if folder := w.folders[dir]; folder != nil {
		return folder.mtime
	}
	return nil
}
