package workspace

import (
	"errors"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
)

// A State is what is known of a workspace without its store. With only a path, it is that of one with no mount.
type State struct {
	Path    string
	Mounted bool
	// Mount is what the daemon told this process. It is zero if there is none.
	Mount service.Status
}

func stateOf(path string, client *service.Client) State {
	return State{Path: path, Mounted: true, Mount: client.Status}
}

// Inspect asks the workspace's mount, if it has one, and leaves the store alone. It clears a stale mount away.
func Inspect(path string, notify service.Notify) (State, error) {
	client, err := service.Connect(path, notify)
	if errors.Is(err, service.ErrNotMounted) {
		return State{Path: path}, nil
	}
	if err != nil {
		return State{Path: path}, err
	}
	defer client.Close()
	return stateOf(path, client), nil
}

// InSession reports whether this process is under a `guardfs run` of the workspace.
func (s State) InSession() bool { return s.Mount.Session != "" }

// HostBypasses reports whether the agent or shell that started this process is still in the folder beneath the mount.
func (s State) HostBypasses() bool { return s.Mounted && mounts.Bypasses(s.Mount.Host, s.Path) }

// MountedInside returns the writable file systems inside the mount, on which nothing is kept.
func (s State) MountedInside() []string { return mounts.Inside(s.Path) }
