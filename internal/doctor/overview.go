package doctor

import (
	"errors"

	"guardfs/internal/agents"
	"guardfs/internal/disk"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

// An Overview says whether a workspace is guarded, and what its store holds.
type Overview struct {
	workspace.State
	// Hooks are those of the agents that guardfs is installed in, or has heard from.
	Hooks []Hook
	// Usage and Quota are zero unless it HasStore.
	HasStore bool
	Usage    journal.Usage
	Quota    int64
	Warnings []string
}

// ReadOverview runs no check, and makes no store.
func ReadOverview(path string, notify service.Notify) (Overview, error) {
	o := Overview{State: workspace.State{Path: path}, Hooks: []Hook{}}
	err := workspace.With(path, journal.Options{}, notify, func(w *workspace.Workspace) (err error) {
		if o.Usage, err = w.Usage(); err != nil {
			return err
		}
		effective, err := w.Policy()
		if err != nil {
			return err
		}
		o.State, o.HasStore, o.Quota = w.State, true, effective.Retention.MaxBytes
		o.Warnings = append(workspace.SpaceWarnings(o.Usage, effective), w.MountWarnings()...)
		return nil
	})
	if err != nil && !errors.Is(err, journal.ErrNoStore) {
		return o, err
	}
	if _, lapsed := service.Lapsed(path); lapsed {
		o.Warnings = append(o.Warnings, "the guard is off, since its daemon died; `guardfs mount` turns it on again, as does the next hook, and `guardfs unmount` leaves it off")
	}
	var fired map[string]disk.Time
	// If there are no records, or they cannot be opened, no hook has been heard from.
	if w, err := workspace.OpenRecords(path, workspace.IsMarked(path), false, notify); err == nil {
		fired, _ = w.LastHookTimes()
		w.Close()
	}
	for _, name := range agents.Names() {
		if hook := hookOf(name, path, fired); hook.Installed || hook.LastFired != nil {
			o.Hooks = append(o.Hooks, hook)
		}
	}
	return o, nil
}
