package fusefs

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
)

// ErrStale means that a mount is still there although its daemon has died.
var ErrStale = errors.New("the mount's daemon has died")

// TryOpen is [Open] for a caller that would rather go without than wait, or clear a stale mount away.
func TryOpen(workspace string) (journal.Journal, error) {
	client, err := Reach(workspace)
	if err == nil {
		return client, nil
	}
	if !errors.Is(err, ErrNotMounted) {
		return nil, err
	}
	root, err := unix.Open(workspace, disk.AsFolder, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	if isMounted(workspace) {
		return nil, errMounted // since this instant, so the descriptor may lead into the mount
	}
	store, err := journal.Open(root, journal.Options{})
	if err != nil {
		return nil, err
	}
	return store, nil
}
