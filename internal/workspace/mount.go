package workspace

import (
	"errors"
	"fmt"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
)

// Mount joins the workspace's mount, and starts a daemon if it has none. It also returns the processes that work
// beneath the mount. Unless forced, it fails with a [*mounts.SharedError] if one of them shares a file by locks.
func Mount(path string, options service.MountOptions, force bool, notify service.Notify) (*Workspace, []mounts.Process, error) {
	// Another run may take its mount down between our starting and our joining it.
	for range 21 {
		client, err := service.Connect(path, notify)
		if errors.Is(err, service.ErrNotMounted) {
			err = mounts.CheckMountable(path)
		}
		if err != nil {
			return nil, nil, err
		}
		bypassers := mounts.Bypassers(path)
		if !force {
			err = mounts.CheckSharers(path, bypassers)
		}
		if client == nil {
			// Every mount starts as a temporary one, since it has to pass the check again: a program may open its database meanwhile.
			if err == nil {
				err = service.Start(path, options.AllowOther)
			}
			if err != nil {
				return nil, nil, err
			}
			continue
		}
		if err == nil && options.AllowOther && !client.Status.AllowOther {
			err = fmt.Errorf("%s is mounted already, without --allow-other; `guardfs unmount` it first", text.Quote(path))
		}
		if err == nil && !options.Temporary {
			err = client.Stay()
		}
		if err != nil {
			client.Close()
			_ = service.UnmountIfIdle(path) // a mount that others use stays
		}
		w, err := throughMount(path, client, err)
		return w, bypassers, err
	}
	return nil, nil, errors.New("the workspace was unmounted each time that it came up; try again")
}

// Remount mounts the workspace again if its daemon has died, so that no hook lets a call pass that the caller
// believes to be guarded. It reports whether the mount is a new one, which the caller's own folder is not in.
func Remount(path string, notify service.Notify) (remounted bool, err error) {
	if path == "" {
		return false, nil
	}
	if mounts.IsDead(path) {
		if state, err := Inspect(path, func(string) {}); state.Mounted || err != nil {
			return state.Mounted, err // another hook may have been quicker
		}
	}
	options, lapsed := service.Lapsed(path)
	if !lapsed {
		return false, nil
	}
	w, _, err := Mount(path, options, false, notify)
	if err != nil {
		return false, fmt.Errorf("its daemon has died, and %s cannot be mounted again: %w; to go on without the mount, the person can run `guardfs unmount`", text.Quote(path), err)
	}
	return true, w.Close()
}
