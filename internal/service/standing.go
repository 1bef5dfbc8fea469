package service

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/journal/layout"
)

// A mount that is to last until `guardfs unmount` has a marker in its store. One that outlives its daemon
// means that the guard went off unasked, even after the dead mount is cleared away. It may say:
const (
	allowOtherWord = "allow-other"
	// temporaryWord stands for a temporary mount, which has a marker only once it has been found dead.
	temporaryWord = "temporary"
)

// markStanding does what it can: a full disk must not keep the workspace from being guarded.
func markStanding(root int, options MountOptions) {
	word := ""
	if options.AllowOther {
		word = allowOtherWord
	}
	writeMarker(root, layout.MountedMarker, unix.O_TRUNC, word)
}

func writeMarker(root int, name string, flags int, word string) {
	if fd, err := unix.Openat(root, name, flags|unix.O_WRONLY|unix.O_CREAT|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600); err == nil {
		_, _ = unix.Write(fd, []byte(word))
		unix.Close(fd)
	}
}

func readMarker(root int) (word string, found bool) {
	fd, err := unix.Openat(root, layout.MountedMarker, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", false
	}
	file := os.NewFile(uintptr(fd), layout.MountedMarker)
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err == nil
}

func unmarkStanding(root int) { _ = unix.Unlinkat(root, layout.MountedMarker, 0) }

// inRealFolder does nothing if the workspace cannot be opened, or is mounted.
func inRealFolder(workspace string, use func(root int)) {
	if mounts.IsMounted(workspace) {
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
		word, found := readMarker(root)
		options.AllowOther, lapsed = word == allowOtherWord, found && !daemonRuns(root)
	})
	return options, lapsed
}

// AcceptLapse notes that the person wants the workspace unmounted.
func AcceptLapse(workspace string) { inRealFolder(workspace, unmarkStanding) }
