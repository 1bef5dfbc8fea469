// Package sandbox runs a command as if nothing stood between it and the shell, and can confine its writes.
//
// The command stays in this process's group, so the terminal's signals and job
// control reach it directly. Signals sent to this process alone are passed on.
package sandbox

import (
	"fmt"
	"maps"
	"os"

	"guardfs/internal/pnpm"
	"guardfs/internal/sandbox/confine"
	"guardfs/policy"
)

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
	thread func(func() error) error
	// temp is the private temp folder of a confined command.
	temp string
}

// Confine makes the kernel hold the command inside the workspace, and notes
// in the policy what stays writable. This process and the daemon stay free.
func (c *Command) Confine(effective *policy.Policy, notify func(string)) error {
	pnpm.SetEnvironment(c.Workspace) // so that the store which it names is granted
	plan, err := confine.Survey(c.Workspace, c.Args, effective.Confine)
	if err != nil {
		return err
	}
	maps.Copy(c.Env, plan.Env)
	c.temp = plan.Temp
	if c.thread, err = plan.Enforce(); err != nil {
		return fmt.Errorf("cannot confine the command: %w", err)
	}
	effective.Confine.Active, effective.Confine.Granted = true, plan.Granted
	for _, note := range plan.Notes {
		notify(note)
	}
	return nil
}

// Close removes the private temp folder, but only if it is empty and out of use: files in a shared temp
// folder would have outlived the command too.
func (c *Command) Close() {
	if c.temp != "" && len(c.alive()) == 0 {
		_ = os.Remove(c.temp)
	}
}
