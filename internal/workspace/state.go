package workspace

import (
	"errors"
	"slices"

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

// MountWarnings says what a person should hear of the mount, if there is one.
func (s State) MountWarnings() (warnings []string) {
	if !s.Mounted {
		return nil
	}
	if err := s.Mount.CheckVersion(s.Path); err != nil {
		warnings = append(warnings, err.Error())
	}
	if !s.Mount.Watching {
		warnings = append(warnings, "fanotify is not available here, so the mount uses short caches and is slower")
	}
	// In a session, the shell that started it only waits.
	bypassers := slices.DeleteFunc(mounts.Bypassers(s.Path), func(p mounts.Process) bool { return p.Own && s.InSession() })
	if len(bypassers) > 0 {
		warnings = append(warnings, mounts.BypassHint(bypassers))
	}
	return warnings
}
