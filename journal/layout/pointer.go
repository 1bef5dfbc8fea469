package layout

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// pointersName is the folder, in the state folder, with a pointer to each store that is not on its shelf.
const pointersName = "elsewhere"

// A pointer is a hint, and has the name that its history has or would have.
type pointer struct {
	// history is the marker's folder for a store that is inside.
	history history
	folder  string
	// top is the highest folder of its disk, by which a history that was removed is told from one that is unplugged.
	top string
}

func pointerPath(name string) string { return inStateFolder(pointersName + "/" + name) }

func pointerNames() []string { return namesIn(inStateFolder(pointersName)) }

func dropPointer(name string) { _ = unix.Unlink(pointerPath(name)) }

func readPointer(name string) pointer {
	fields := strings.Split(readNote(pointerPath(name)), "\x00")
	if len(fields) != 3 {
		return pointer{}
	}
	return pointer{history(fields[0]), fields[1], fields[2]}
}

func topOf(path string) string {
	path = disk.Resolve(path)
	stat, _ := statOf(path)
	for ; path != "/"; path = filepath.Dir(path) {
		if above, err := statOf(filepath.Dir(path)); err != nil || above.Device != stat.Device {
			break
		}
	}
	return path
}

// pointHere has the state folder know of the store, if it can.
func (d *Dir) pointHere() {
	f, target, name := d.folder, d.history, d.history.name()
	if d.Inside() {
		target, name = history(filepath.Join(f.path, policy.StoreName)), f.historyName()
	} else if exists(inStateFolder(stateShelfName + "/" + name)) {
		return
	}
	switch path := pointerPath(name); {
	case path == "" || d.Inside() && f.isStateFolder():
	case readPointer(name).history == target:
		// Seldom, since the state folder may be in a guarded workspace.
		if stat, err := statOf(path); err == nil && time.Since(stat.Mtime.Time()).Abs() > time.Hour {
			_ = unix.Utimes(path, nil)
		}
	case mayMake(path) && os.MkdirAll(filepath.Dir(path), 0o700) == nil:
		_ = os.WriteFile(path, []byte(strings.Join([]string{string(target), f.path, topOf(f.path)}, "\x00")), 0o600)
	}
}
