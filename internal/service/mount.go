package service

import (
	"errors"
	"fmt"

	"guardfs/fusefs"
	"guardfs/internal/caller"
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
	// EchoArgs make this program call [Echo].
	EchoArgs []string
	// Past, unless it is nil, supplies what .guardfs/at shows.
	Past PastSource
}

// A PastSource opens the past of a store.
type PastSource interface {
	PastOf(*journal.Store) Past
}

// Past is the workspace as it was at any point.
type Past = fusefs.Past

// A BusyError means that processes still use the mount.
type BusyError struct {
	Holders []Process
	// Lingers means that the daemon unmounts by itself once they are gone.
	Lingers bool
}

func (e *BusyError) Error() string { return "the mount is in use" }

// A FrozenError means that a mount's daemon does not answer, so that all who touch the workspace wait.
type FrozenError struct {
	Workspace string
	PID       int // 0 if the daemon cannot be found
	Stopped   bool
}

func (e *FrozenError) Error() string { return "the daemon for " + e.Workspace + " does not answer" }

// A StoppedError means that a guardfs command stands still while it has something that this one waits for.
type StoppedError struct{ PID int }

func (e *StoppedError) Error() string {
	return fmt.Sprintf("another guardfs command (pid %d) has this workspace, and is stopped; let it go on with `fg` or `kill -CONT %[1]d`, or end it", e.PID)
}

// A Process is one that uses the workspace.
type Process struct {
	PID     int
	Command string
	// Shares names a file that it shares with other programs by locks or a memory map, and Use says how it
	// has that now. A second view of such a file, a database say, can corrupt it.
	Shares, Use string
	// Needs says how it depends on the mount without being inside. With no PID, it names a bind mount.
	Needs string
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
	// Survivors are what it started and left running. The mount stays up until they end.
	Survivors []Process
	// SurvivorsInside means that one of them has something in the workspace open.
	SurvivorsInside bool
}

// CommandLine renders arguments as the log shows them.
func CommandLine(args []string) string { return caller.Label(args) }
