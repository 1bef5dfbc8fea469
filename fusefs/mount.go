package fusefs

import (
	"errors"

	"guardfs/fusefs/internal/caller"
	"guardfs/fusefs/internal/guard"
	"guardfs/journal"
)

// These are what callers need to speak of a mount, also on a system that has none.

// MountOptions says how to serve a workspace.
type MountOptions struct {
	AllowOther bool
	// Temporary has the last `guardfs run` to leave unmount it.
	Temporary bool
	// Background means that the process was started by [Start], and reports to it.
	Background bool
	// Past, unless it is nil, supplies what .guardfs/at shows.
	Past PastSource
}

// A PastSource opens the past of a store.
type PastSource interface {
	PastOf(*journal.Store) Past
}

// Past is the workspace as it was at any point.
type Past = guard.Past

// A BusyError means that processes still use the mount.
type BusyError struct {
	Holders []Process
}

func (e *BusyError) Error() string { return "the mount is in use" }

// A Process is one that has something in the workspace open.
type Process struct {
	PID     int
	Command string
	// Shares names a file that it has locked, or mapped for writing. A second
	// view of such a file, a database say, can corrupt it.
	Shares string
	// Own means that the calling process descends from it, or is in one pipeline with it.
	Own bool

	guards bool // it is a `guardfs run`
}

// SessionVariable holds the session's id in the environment of a guarded command.
const SessionVariable = "GUARDFS_SESSION"

// ErrDaemonDied means that the command was stopped because nothing guarded it any more.
var ErrDaemonDied = errors.New("the guardfs daemon died, so the command was stopped")

// An Outcome is how a guarded command ended.
type Outcome struct {
	Session journal.Session
	// Status is its exit status, or as in a shell: 128 plus the signal that
	// ended it, 127 if it was not found, and 126 if it could not be run.
	Status int
	// Survivors are what it started and left running. The mount stays up for them.
	Survivors []Process
}

// CommandLine renders arguments as the log shows them.
func CommandLine(args []string) string { return caller.Label(args) }
