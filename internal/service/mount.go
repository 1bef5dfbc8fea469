package service

import (
	"fmt"

	"guardfs/internal/mounts"
)

// These are what callers need to speak of a mount, also on a system that has none.

// MountOptions says how to serve a workspace.
type MountOptions struct {
	AllowOther bool
	// Temporary has the last `guardfs run` to leave unmount it.
	Temporary bool
	// Background means that the process was started by [Start], and reports to it.
	Background bool
}

// A BusyError means that processes still use the mount.
type BusyError struct {
	Holders []mounts.Process
	// Lingers means that the daemon unmounts by itself once they are gone.
	Lingers bool
}

func (e *BusyError) Error() string { return "the mount is in use" }

// A StoppedError means that a guardfs command stands still while it has something that this one waits for.
type StoppedError struct{ PID int }

func (e *StoppedError) Error() string {
	return fmt.Sprintf("another guardfs command (pid %d) has this workspace, and is stopped; let it go on with `fg` or `kill -CONT %[1]d`, or end it", e.PID)
}
