package sandbox

import (
	"fmt"
	"maps"
	"os"

	"guardfs/internal/pnpm"
	"guardfs/internal/sandbox/confine"
	"guardfs/policy"
)

// CheckConfinable says why the kernel cannot confine a command, and what to do about it.
func CheckConfinable() error { return confine.Check() }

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
	thread, err := plan.Enforce()
	if err != nil {
		return fmt.Errorf("cannot confine the command: %w", err)
	}
	c.thread = thread.Do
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
