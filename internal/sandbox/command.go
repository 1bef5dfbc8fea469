// Package sandbox runs a command as if nothing stood between it and the shell, and can confine its writes.
//
// The command stays in this process's group, so the terminal's signals and job
// control reach it directly. Signals sent to this process alone are passed on.
package sandbox

// A Command is what to run.
type Command struct {
	Args           []string
	Workspace, Dir string
	// Env is added to this process's own. It must not be nil.
	Env map[string]string
	// Daemon is the pid of the mount's, which may be below this process and yet is no part of the command.
	Daemon  int
	Started func(pid int)
	// Abort, once closed, has the command and all that it started stopped.
	Abort <-chan struct{}

	// thread, if set, runs a function on the thread whose restrictions the command is to inherit.
	thread func(func())
	// temp is the private temp folder of a confined command.
	temp string
}
