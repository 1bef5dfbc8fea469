//go:build linux

package service

import (
	"fmt"
	"os"
	"slices"

	"guardfs/internal/pnpm"
	"guardfs/internal/proc"
	"guardfs/internal/sandbox/confine"
	"guardfs/internal/sandbox/supervise"
	"guardfs/policy"
)

// CheckConfinable says why the kernel cannot confine a command, and what to do about it.
func CheckConfinable() error { return confine.Check() }

// Confine makes the kernel hold the command of the next [Client.Run] inside the workspace, and notes
// in the policy what stays writable. This process and the daemon stay free.
func (c *Client) Confine(args []string, effective *policy.Policy, notify Notify) error {
	pnpm.SetEnvironment(c.workspace) // so that the store which it names is granted
	plan, err := confine.Survey(c.workspace, args, effective.Confine)
	if err != nil {
		return err
	}
	c.confined = confinement{env: plan.Env, temp: plan.Temp}
	thread, err := plan.Enforce()
	if err != nil {
		c.dropPrivateTemp()
		return fmt.Errorf("cannot confine the command: %w", err)
	}
	c.confined.thread = thread.Do
	effective.Confine.Active, effective.Confine.Granted = true, plan.Granted
	for _, note := range plan.Notes {
		notify(note)
	}
	return nil
}

// dropPrivateTemp removes the folder only if it is empty and out of use: files in a shared temp
// folder would have outlived the command too.
func (c *Client) dropPrivateTemp() {
	if c.confined.temp != "" && !slices.ContainsFunc(supervise.Descendants(), func(p proc.Stat) bool { return p.PID != c.Status.PID }) {
		_ = os.Remove(c.confined.temp)
	}
}
