package service

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/internal/disk"
	"guardfs/journal"
)

var callTryLock = declare("lock recovery", func(r request, _ none) (bool, error) { return r.callers.TryLockRecovery(r.who()), nil })

// LockRecovery implements [journal.Recoverer].
func (c *Client) LockRecovery() (err error) {
	for began := time.Now(); ; {
		if c.locked, err = callTryLock.ask(c, none{}); c.locked || err != nil {
			return err
		}
		if time.Since(began) > stoppedPatience {
			if status, _ := callStatus.ask(c, none{}); status.StoppedRecovery != 0 {
				return &StoppedError{status.StoppedRecovery}
			}
			began = time.Now()
		}
		time.Sleep(10 * time.Millisecond)
	}
}

var callUnlock = declare("unlock recovery", func(r request, _ none) (none, error) {
	r.callers.UnlockRecovery(r.who())
	return none{}, nil
})

// Close disconnects.
func (c *Client) Close() error {
	if c.locked {
		_ = callUnlock.tell(c, none{}) // the lock ends with this process in any case
	}
	return unix.Close(c.conn.FD)
}

var callBegin = declare("begin", func(r request, intent journal.Intent) (journal.StepID, error) {
	who := r.who()
	if !r.callers.TryLockRecovery(who) {
		return 0, errors.New("another restore or undo is running; try again when it is done")
	}
	step, err := r.store.StartRecovery(intent, who.Session.ID)
	if err == nil {
		r.callers.Recover(who, step, intent.Reverses)
	}
	return step, err
})

// Begin implements [journal.Recoverer].
func (c *Client) Begin(intent journal.Intent) (journal.StepID, journal.Editor, error) {
	step, err := callBegin.ask(c, intent)
	return step, mountEditor{client: c}, err
}

type finishedRecovery struct {
	Step      journal.StepID
	TakenBack []journal.StepID
}

var callFinish = declare("finish", func(r request, in finishedRecovery) (none, error) {
	r.callers.Recover(r.who(), 0, in.TakenBack)
	return none{}, r.store.Finish(in.Step, in.TakenBack)
})

// Finish implements [journal.Recoverer].
func (c *Client) Finish(step journal.StepID, takenBack []journal.StepID) error {
	return callFinish.tell(c, finishedRecovery{step, takenBack})
}

// A mountEditor has the mount do the keeping.
type mountEditor struct {
	journal.Plain
	client *Client
}

// MoveBack asks by a link, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func (e mountEditor) MoveBack(deleted *journal.Change, at disk.Place) error {
	return unix.Linkat(e.client.Root(), fusefs.VersionPath(deleted.Step, deleted.Seq, ""), at.Dir, at.Name, 0)
}

var callExpect = declareStore("expect", func(s *journal.Store, targets []journal.RestoreTarget) (none, error) {
	return none{}, s.Expect(targets)
})

// PrepareCopies implements [journal.Editor].
func (e mountEditor) PrepareCopies(targets []journal.RestoreTarget) (journal.Copier, error) {
	return fusefs.RequestCopy, callExpect.tell(e.client, targets)
}
