//go:build linux

package fusefs

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"guardfs/fusefs/internal/caller"
	"guardfs/fusefs/internal/proc"
	"guardfs/fusefs/internal/supervise"
	"guardfs/policy"
)

// Run runs a command in dir as a session of its own, with this process's
// terminal and signals. It leaves the process in the root folder, and must not
// run beside anything else that waits for child processes.
func (c *Client) Run(args []string, dir string, effective *policy.Policy) (Outcome, error) {
	defer c.dropPrivateTemp()
	session, err := callJoin.Call(c.conn, joinRequest{Args: args, Dir: dir, Policy: effective})
	if err != nil {
		return Outcome{Status: 1}, fmt.Errorf("cannot record the session: %w; the command was not run", err)
	}
	died, watched := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(watched)
		for {
			ended, err := callWatch.Call(c.conn, none{})
			if err != nil {
				close(died)
			}
			if ended || err != nil {
				return
			}
		}
	}()
	env := map[string]string{SessionVariable: session.ID, "PWD": logicalDir(dir)}
	maps.Copy(env, c.confined.env)
	status, err := supervise.Run(supervise.Command{
		Args: args, Dir: dir, Env: env, Abort: died, Thread: c.confined.thread,
		Started: func(pid int) { _, _ = callStarted.Call(c.conn, pid) }, // it only improves a label
	})
	survivors := c.survivors()
	if len(survivors) > 0 {
		_ = c.Stay() // a dead daemon shows in the next call
	}
	_, leaveErr := callLeave.Call(c.conn, none{})
	<-watched
	if leaveErr != nil {
		supervise.StopDescendants() // the command may have failed by itself first, and left some
		return Outcome{Session: session, Status: max(status, 1)}, ErrDaemonDied
	}
	return Outcome{Session: session, Status: status, Survivors: survivors}, err
}

// survivors returns the descendants that could come back to the workspace by its path. Those
// that are inside need no help, since they keep the mount busy.
func (c *Client) survivors() (found []Process) {
	const patience = 200 * time.Millisecond // for those that are just ending
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		alive := slices.DeleteFunc(supervise.Descendants(), func(p proc.Stat) bool { return p.PID == c.Status.PID })
		if len(alive) == 0 {
			return nil
		}
		if time.Since(began) < patience {
			continue
		}
		if holders := Holders(c.workspace); slices.ContainsFunc(holders, func(holder Process) bool {
			return slices.ContainsFunc(alive, func(p proc.Stat) bool { return p.PID == holder.PID })
		}) {
			return nil
		}
		for _, process := range alive {
			found = append(found, Process{PID: process.PID, Command: caller.Label(process.Args())})
		}
		return found
	}
}

// logicalDir keeps the symlinks in the shell's own name for the folder.
func logicalDir(dir string) string {
	logical := os.Getenv("PWD")
	a, errA := os.Stat(logical)
	if b, errB := os.Stat(dir); errA == nil && errB == nil && os.SameFile(a, b) {
		return logical
	}
	return dir
}
