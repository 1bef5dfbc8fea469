package fusefs

import (
	"errors"
	"fmt"
	"os"

	"guardfs/fusefs/internal/caller"
	"guardfs/fusefs/internal/supervise"
	"guardfs/journal"
	"guardfs/policy"
)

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
}

// Run runs a command in dir as a session of its own, with this process's
// terminal and signals. It leaves the process in the root folder, and must not
// run beside anything else that waits for child processes.
func (c *Client) Run(args []string, dir string, effective *policy.Policy) (Outcome, error) {
	session, err := callJoin.Call(c.conn, joinRequest{Args: args, Policy: effective})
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
	status, err := supervise.Run(supervise.Command{
		Args: args, Dir: dir, Abort: died,
		Env:     map[string]string{SessionVariable: session.ID, "PWD": logicalDir(dir)},
		Started: func(pid int) { _, _ = callStarted.Call(c.conn, pid) }, // it only improves a label
	})
	_, leaveErr := callLeave.Call(c.conn, none{})
	<-watched
	if leaveErr != nil {
		supervise.StopDescendants() // the command may have failed by itself first, and left some
		return Outcome{Session: session, Status: max(status, 1)}, ErrDaemonDied
	}
	return Outcome{Session: session, Status: status}, err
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

// CommandLine renders arguments as the log shows them.
func CommandLine(args []string) string { return caller.Label(args) }
