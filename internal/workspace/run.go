package workspace

import (
	"fmt"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

// A Job is a command to run under the mount.
type Job struct {
	Args []string
	Dir  string
	// Confine has the kernel hold it inside the workspace. Force is as for [Mount].
	Confine, Force bool
	// Prepare may add to the policy before the session freezes it.
	Prepare func(*policy.Policy) error
	// Summarize is called once the session has ended, while the mount is still there.
	Summarize func(restore.History, journal.Session) error
}

// An Outcome is how a guarded command ended.
type Outcome struct {
	// Status is its exit status, or as in a shell: 128 plus the signal that
	// ended it, 127 if it was not found, and 126 if it could not be run. It is 0 if guardfs failed before the session.
	Status int
	// Survivors are what it started and left running. A temporary mount stays up until they end; for any other, they are not listed.
	Survivors []mounts.Process
	// SurvivorsInside means that one of them has something in the workspace open.
	SurvivorsInside bool
	// Busy, unless it is nil, says what else keeps a temporary mount up.
	Busy *service.BusyError
}

func notRun(err error) error { return fmt.Errorf("%w; the command was not run", err) }
