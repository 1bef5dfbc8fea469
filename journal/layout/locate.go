package layout

import (
	"os"
	"path/filepath"
	"runtime"

	"guardfs/internal/disk"
)

// A State says what has become of a history's folder.
type State string

// The states of a folder.
const (
	// Present is also said of one that cannot be looked at, or that another mount covers.
	Present State = "present"
	// Moved means that it is not at its last path, but still seems to exist.
	Moved State = "moved"
	Gone  State = "gone"
	// Unreachable means that the history is on a disk that is not there now.
	Unreachable State = "unreachable"
)

// A locator finds out what has become of folders. It remembers, for each folder that it has searched around, the paths by identity.
type locator map[string]map[string]string

// locate also gives the folder's last known path. An heir, if there is one, asks whether it may take the history, so it is no sign of that folder.
func (l locator) locate(h history, heir *folder) (State, string) {
	path := h.note(folderNote)
	if path == "" {
		return Moved, ""
	}
	switch stat, err := disk.StatCached(path); {
	case disk.Absent(err), err == nil && heir != nil && isSameFile(&stat, &heir.stat):
	case err != nil, h.isNamedFor(&stat), stat.Device != h.device():
		return Present, path
	}
	link, err := statOf(h.file(markerLink))
	if err == nil && heir != nil && heir.hasMarker(&link) {
		link.Links--
	}
	markerExists := err == nil && link.Links > 1
	if markerExists && heir != nil {
		return Moved, path
	}
	// The marker may have been cleaned away before a move.
	if from := nearestExisting(filepath.Dir(path)); h.isOnDeviceOf(from) {
		if l[from] == nil {
			l[from] = foldersNear(from)
		}
		if now, found := l[from][h.identity()]; found {
			return Present, now
		}
	}
	if markerExists {
		return Moved, path
	}
	return Gone, path
}

func (h history) isOnDeviceOf(path string) bool {
	stat, err := disk.StatCached(path)
	return err == nil && stat.Device == h.device()
}

// foldersNear returns the folders in dir, and the next few steps up and down from there, by identity. Most moves end there.
// It leaves out those without a birth time, where a new folder that got the inode would pass for the old.
func foldersNear(dir string) map[string]string {
	const mostSteps, mostFolders = 4, 1000
	found := map[string]string{}
	start, _ := statOf(dir)
	seen := map[string]bool{dir: true}
	for ring, steps := []string{dir}, 0; steps < mostSteps; steps++ {
		var next []string
		for _, at := range ring {
			// On macOS, to list some of the home folder's would have the system ask the person.
			if steps > 0 && (len(seen) > mostFolders || runtime.GOOS == "darwin") {
				return found
			}
			for _, path := range neighboursOf(at) {
				if seen[path] {
					continue
				}
				seen[path] = true
				if stat, err := disk.StatCached(path); err == nil && stat.Device == start.Device && stat.ID.Birth != (disk.Time{}) {
					found[identityKey(stat.ID)], next = path, append(next, path)
				}
			}
		}
		ring = next
	}
	return found
}

func neighboursOf(dir string) (paths []string) {
	if dir != Ceiling {
		paths = append(paths, filepath.Dir(dir))
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}
