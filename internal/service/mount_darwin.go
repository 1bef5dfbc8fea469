package service

import (
	"errors"

	"guardfs/internal/mounts"
	"guardfs/journal"
	"guardfs/journal/versions"
)

// Nothing is ever mounted on macOS, so there is never a [Client] either.

// Serve says why there can be no mount.
func Serve(workspace string, _ MountOptions, _ Notify) error { return mounts.CheckMountable(workspace) }

// Start says why there can be no mount.
func Start(workspace string, _ bool) error { return mounts.CheckMountable(workspace) }

// Echo is never asked for.
func Echo() error { return errors.ErrUnsupported }

// Stay is never asked for.
func (*Client) Stay() error { return ErrNotMounted }

// Connect returns [ErrNotMounted].
func Connect(string, Notify) (*Client, error) { return nil, ErrNotMounted }

// Reach returns [ErrNotMounted].
func Reach(string) (*Client, error) { return nil, ErrNotMounted }

// Unmount has nothing to do.
func Unmount(string, bool) error { return nil }

// UnmountIfIdle has nothing to do.
func UnmountIfIdle(string) error { return nil }

// OpenVersion implements [journal.Journal].
func (*Client) OpenVersion(*journal.Change) (*versions.Version, error) { return nil, ErrNotMounted }
