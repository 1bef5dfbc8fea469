package journal

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// PeekHookTimes is [Sessions.LastHookTimes] for a caller that must change nothing, in a workspace that is not
// mounted. It fails with [ErrBusy] if the store is open, or waits to be recovered from a crash.
func PeekHookTimes(workspace string) (map[string]disk.Time, error) {
	root, err := unix.Open(workspace, disk.AsFolder, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	dir, err := openLayout(root, false)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	if _, err := checkFormat(disk.FDPath(dir)); err != nil {
		return nil, err
	}
	lock, err := unix.Openat(dir, lockFile, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, ErrNoStore
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(lock)
	if unix.Flock(lock, unix.LOCK_SH|unix.LOCK_NB) != nil {
		return nil, ErrBusy
	}
	if _, err := disk.StatAt(dir, openMarker); err == nil {
		return nil, ErrBusy
	}
	times := hookTimes{}
	err = kv.Peek(filepath.Join(disk.FDPath(dir), journalFolder), schema.Key(schema.HookTimeTag), times.add)
	if err != nil {
		return nil, err
	}
	return times, nil
}
