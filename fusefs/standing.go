package fusefs

import (
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
)

// A mount that is to last until `guardfs unmount` has a marker in its store. One that outlives
// its daemon means that the guard went off unasked, even after the dead mount is cleared away.
var standingMarker = path.Join(path.Dir(journal.LogPath), "mounted")

const allowOtherWord = "allow-other"

// markStanding does what it can: a full disk must not keep the workspace from being guarded.
func markStanding(root int, options MountOptions) {
	fd, err := unix.Openat(root, standingMarker, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if options.AllowOther {
		_, _ = unix.Write(fd, []byte(allowOtherWord))
	}
}

func unmarkStanding(root int) { _ = unix.Unlinkat(root, standingMarker, 0) }

// inRealFolder does nothing if the workspace cannot be opened, or is mounted.
func inRealFolder(workspace string, use func(root int)) {
	if isMounted(workspace) {
		return
	}
	if root, err := unix.Open(workspace, disk.AsFolder, 0); err == nil {
		defer unix.Close(root)
		use(root)
	}
}

// Lapsed reports whether the workspace should be mounted and is not, since its daemon died. It returns how it was mounted.
func Lapsed(workspace string) (options MountOptions, lapsed bool) {
	inRealFolder(workspace, func(root int) {
		text, err := os.ReadFile(filepath.Join(workspace, standingMarker))
		options.AllowOther, lapsed = string(text) == allowOtherWord, err == nil && !daemonRuns(root)
	})
	return options, lapsed
}

// DeclareLapsed makes [Lapsed] true until the workspace is mounted again, or [AcceptLapse] is called.
func DeclareLapsed(workspace string) {
	if _, lapsed := Lapsed(workspace); !lapsed {
		inRealFolder(workspace, func(root int) { markStanding(root, MountOptions{}) })
	}
}

// AcceptLapse notes that the person wants the workspace unmounted.
func AcceptLapse(workspace string) { inRealFolder(workspace, unmarkStanding) }
