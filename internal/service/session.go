//go:build linux

package service

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"guardfs/internal/pnpm"
	"guardfs/internal/proc"
	"guardfs/internal/sandbox/supervise"
	"guardfs/policy"
)

// Run runs a command in dir as a session of its own, with this process's
// terminal and signals. It leaves the process in the root folder, and must not
// run beside anything else that waits for child processes. running is called as the command starts.
func (c *Client) Run(args []string, dir string, effective *policy.Policy, running func() (ended func())) (Outcome, error) {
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
	env := map[string]string{SessionVariable: session.ID, daemonVariable: strconv.Itoa(c.Status.PID), "PWD": logicalDir(dir)}
	pnpm.SetEnvironment(c.workspace)
	maps.Copy(env, c.confined.env)
	ended := running()
	status, err := supervise.Run(supervise.Command{
		Args: args, Dir: dir, Env: env, Abort: died, Thread: c.confined.thread,
		Started: func(pid int) { _, _ = callStarted.Call(c.conn, pid) }, // it only improves a label
	})
	ended()
	outcome := Outcome{Session: session, Status: status}
	var identities []proc.Identity
	for _, process := range c.survivors() {
		outcome.Survivors, identities = append(outcome.Survivors, describe(process)), append(identities, process.Identity)
		outcome.SurvivorsInside = outcome.SurvivorsInside || viewOf(c.workspace, true).inspect(process.PID).inside
	}
	if len(identities) > 0 {
		_, _ = callLinger.Call(c.conn, lingerRequest{Survivors: identities}) // a dead daemon shows in the next call
	}
	_, leaveErr := callLeave.Call(c.conn, none{})
	<-watched
	if leaveErr != nil {
		supervise.StopDescendants() // the command may have failed by itself first, and left some
		return Outcome{Session: session, Status: max(status, 1)}, ErrDaemonDied
	}
	return outcome, err
}

// survivors returns the descendants that the command has left running.
func (c *Client) survivors() []proc.Stat {
	const patience = 200 * time.Millisecond // for those that are just ending
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		alive := slices.DeleteFunc(supervise.Descendants(), func(p proc.Stat) bool { return p.PID == c.Status.PID })
		if len(alive) == 0 || time.Since(began) >= patience {
			return alive
		}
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
