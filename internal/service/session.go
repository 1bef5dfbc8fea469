package service

import (
	"strconv"

	"guardfs/fusefs/control"
	"guardfs/internal/proc"
	"guardfs/journal"
	"guardfs/policy"
)

// These are in the environment of a guarded command.
const (
	// SessionVariable holds the session's id.
	SessionVariable = "GUARDFS_SESSION"
	// daemonVariable holds the daemon's pid. It is how the daemon knows what the
	// command has left running, once nothing shows in their ancestry.
	daemonVariable = "GUARDFS_DAEMON"
)

// A Session is this process's `guardfs run`, between [Client.Join] and [Session.Leave].
type Session struct {
	journal.Session
	// Env is for the command's environment.
	Env map[string]string
	// Died is closed the moment that the daemon dies.
	Died chan struct{}

	conn    control.Conn
	watched chan struct{}
}

// Join makes this process, and all that it starts, a session of its own.
func (c *Client) Join(args []string, dir string, effective *policy.Policy) (*Session, error) {
	record, err := callJoin.Call(c.conn, joinRequest{Args: args, Dir: dir, Policy: effective})
	if err != nil {
		return nil, err
	}
	s := &Session{
		Session: record, Env: map[string]string{SessionVariable: record.ID, daemonVariable: strconv.Itoa(c.Status.PID)},
		Died: make(chan struct{}), conn: c.conn, watched: make(chan struct{}),
	}
	go s.watch()
	return s, nil
}

func (s *Session) watch() {
	defer close(s.watched)
	for {
		ended, err := callWatch.Call(s.conn, none{})
		if err != nil {
			close(s.Died)
		}
		if ended || err != nil {
			return
		}
	}
}

// Started names the command's process. That only improves a label.
func (s *Session) Started(pid int) { _, _ = callStarted.Call(s.conn, pid) }

// Leave ends the session, and fails if the daemon has died. The mount stays up until the survivors end.
func (s *Session) Leave(survivors []proc.Identity) error {
	if len(survivors) > 0 {
		_, _ = callLinger.Call(s.conn, lingerRequest{Survivors: survivors}) // a dead daemon shows in the next call
	}
	_, err := callLeave.Call(s.conn, none{})
	<-s.watched
	return err
}

// Awaits reports whether a process is the one that started the session's `guardfs run`, and so only waits.
func (s LiveSession) Awaits(pid int) bool {
	runner, ok := proc.Read(s.PID)
	return ok && runner.Parent == pid
}
