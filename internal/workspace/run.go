package workspace

import (
	"errors"
	"fmt"
	"maps"

	"guardfs/internal/mounts"
	"guardfs/internal/proc"
	"guardfs/internal/sandbox"
	"guardfs/internal/service"
	"guardfs/journal"
	"guardfs/policy"
)

// ErrDaemonDied means that the command was stopped because nothing guarded it any more.
var ErrDaemonDied = errors.New("the guardfs daemon died, so the command was stopped")

// An Outcome is how a guarded command ended.
type Outcome struct {
	Session journal.Session
	// Status is its exit status, or as in a shell: 128 plus the signal that
	// ended it, 127 if it was not found, and 126 if it could not be run.
	Status int
	// Survivors are what it started and left running. The mount stays up until they end.
	Survivors []mounts.Process
	// SurvivorsInside means that one of them has something in the workspace open.
	SurvivorsInside bool
}

// Run runs a command as a session of its own, in a workspace from [Mount], with this process's terminal and signals.
// It leaves the process in the root folder, and must not run beside anything else that waits for child processes.
func (w *Workspace) Run(command *sandbox.Command, effective *policy.Policy, notify service.Notify) (Outcome, error) {
	// No process can leave its confinement or widen it, whatever the files say by now.
	if outer := w.Mount.Policy.Confine; outer.Active {
		effective.Confine = outer
	}
	session, err := w.client.Join(command.Args, command.Dir, effective)
	if err != nil {
		return Outcome{Status: 1}, fmt.Errorf("cannot record the session: %w; the command was not run", err)
	}
	maps.Copy(command.Env, session.Env)
	command.Started, command.Abort = session.Started, session.Died
	resume := mounts.Watchdog.OnlyWarn(notify)
	status, err := command.Run()
	resume()
	outcome := Outcome{Session: session.Session, Status: status}
	var identities []proc.Identity
	for _, process := range command.Survivors() {
		outcome.Survivors, identities = append(outcome.Survivors, mounts.ProcessOf(process)), append(identities, process.Identity)
		outcome.SurvivorsInside = outcome.SurvivorsInside || mounts.Holds(process.PID, w.Path)
	}
	if session.Leave(identities) != nil {
		sandbox.StopDescendants() // the command may have failed by itself first, and left some
		return Outcome{Session: session.Session, Status: max(status, 1)}, ErrDaemonDied
	}
	return outcome, err
}
