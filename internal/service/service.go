//go:build linux

package service

import (
	"context"
	"errors"
	"os"

	"guardfs/fusefs/control"
	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
)

// serve registers a handler that knows who is calling.
func serve[In, Out any](d *daemon, method control.Method[In, Out], handle func(*caller.Process, In) (Out, error)) {
	method.Serve(d.control, func(call control.Call, in In) (Out, error) { return handle(d.callers.Identify(call.Thread), in) })
}

// serveAnyone registers a handler whose answer is the same for every caller.
func serveAnyone[In, Out any](d *daemon, method control.Method[In, Out], handle func(In) (Out, error)) {
	method.Serve(d.control, func(_ control.Call, in In) (Out, error) { return handle(in) })
}

func (d *daemon) serveHistory() {
	store := d.store
	serveAnyone(d, callSteps, func(r pageRequest) ([]journal.Step, error) { return store.Steps(journal.StepID(r.Before), r.Limit) })
	serveAnyone(d, callChanges, func(r pageRequest) ([]journal.Change, error) { return store.Changes(r.Step, r.Before, r.Limit) })
	serveAnyone(d, callHistory, store.History)
	serveAnyone(d, callSearch, store.History)
	serveAnyone(d, callSimilar, store.Similar)
	serveAnyone(d, callKept, store.Kept)
	serveAnyone(d, callFindAlike, store.FindAlike)
	serveAnyone(d, callReadable, store.Readable)
	serveAnyone(d, callSession, store.Session)
	serveAnyone(d, callSummarize, func(r summarizeRequest) (none, error) { return none{}, store.Summarize(r.Step, r.Revision, r.Summary) })
	serveAnyone(d, callUsage, func(none) (journal.Usage, error) { return store.Usage() })
	serveAnyone(d, callCheck, func(repair bool) (journal.CheckReport, error) { return store.Check(context.Background(), repair) })

	serveAnyone(d, callCheckpoints, func(none) ([]journal.Checkpoint, error) { return store.Checkpoints() })
	serveAnyone(d, callDeleteCheckpoint, func(name string) (none, error) {
		defer d.fs.ForgetPoint(name)
		return none{}, store.DeleteCheckpoint(name)
	})
	serveAnyone(d, callSetCheckpoint, func(name string) (journal.Checkpoint, error) {
		defer d.callers.EndSteps() // no step may have changes on both sides of the point
		defer d.fs.ForgetPoint(name)
		return store.SetCheckpoint(name)
	})
}

func (d *daemon) serveRecovery() {
	serve(d, callTryLock, func(who *caller.Process, _ none) (bool, error) { return d.callers.TryLockRecovery(who), nil })
	serve(d, callUnlock, func(who *caller.Process, _ none) (none, error) {
		d.callers.UnlockRecovery(who)
		return none{}, nil
	})
	serve(d, callBegin, func(who *caller.Process, intent journal.Intent) (journal.StepID, error) {
		if !d.callers.TryLockRecovery(who) {
			return 0, errors.New("another restore or undo is running; try again when it is done")
		}
		step, err := d.store.StartRecovery(intent, who.Session.ID)
		if err == nil {
			d.callers.Recover(who, step, intent.Reverses)
		}
		return step, err
	})
	serveAnyone(d, callExpect, func(files []journal.RestoreTarget) (none, error) { return none{}, d.store.Expect(files) })
	serve(d, callFinish, func(who *caller.Process, r finishRequest) (none, error) {
		d.callers.Recover(who, 0, r.TakenBack)
		return none{}, d.store.Finish(r.Step, r.TakenBack)
	})
}

func (d *daemon) serveUpkeep() {
	serveAnyone(d, callProgress, func(none) (journal.Progress, error) { return d.store.Progress() })
	serve(d, callExpire, func(who *caller.Process, r journal.ExpireRequest) (journal.Reclaimed, error) {
		// A guarded process may only bring forward what the mount would do by itself.
		if own := journal.ExpireBy(d.callers.Mount().Policy.Retention); d.callers.Guarded(who) && !r.DryRun {
			if r.MaxAge < journal.RetentionFloor {
				return journal.Reclaimed{}, ErrGuarded
			}
			r = own
		}
		return d.destroy(r.MaxAge < journal.RetentionFloor && !r.DryRun, func() (journal.Reclaimed, error) { return d.store.Expire(context.Background(), r) })
	})
	serve(d, callPurge, func(who *caller.Process, r journal.PurgeRequest) (journal.Reclaimed, error) {
		if d.callers.Guarded(who) {
			return journal.Reclaimed{}, ErrGuarded
		}
		return d.destroy(!r.DryRun, func() (journal.Reclaimed, error) { return d.store.Purge(context.Background(), r) })
	})
}

// destroy runs an expiry or a purge. If it can reach steps that are still open,
// they end first, so that no run of writes relies on a version that is gone.
func (d *daemon) destroy(reachesOpenSteps bool, run func() (journal.Reclaimed, error)) (journal.Reclaimed, error) {
	if reachesOpenSteps {
		d.callers.EndSteps()
		defer d.callers.EndSteps()
	}
	reclaimed, err := run()
	if reclaimed.Steps > 0 {
		d.fs.DropVersions()
	}
	return reclaimed, err
}

func (d *daemon) serveSessions() {
	serve(d, callStatus, func(who *caller.Process, _ none) (Status, error) {
		d.callers.Looked(who)
		status := Status{
			PID: os.Getpid(), Since: d.callers.Mount().Start, Policy: who.Session.Policy, Host: who.Host.PID,
			Temporary: d.temporary.Load(), AllowOther: d.options.AllowOther, Watching: d.fs.Watching(),
			Survivors: d.lingering.hasKnownSurvivors(), StoppedRecovery: d.callers.StoppedRecovery(),
		}
		if d.callers.Guarded(who) {
			status.Session = who.Session.ID
		}
		for _, session := range d.callers.Sessions() {
			status.Sessions = append(status.Sessions, LiveSession{ID: session.ID, Command: session.Command, PID: session.Runner.PID})
		}
		return status, nil
	})
	serveAnyone(d, callStay, func(none) (none, error) {
		d.setTemporary(false)
		return none{}, nil
	})
	serve(d, callLinger, func(who *caller.Process, r lingerRequest) (none, error) {
		if r.Dismiss && d.callers.Guarded(who) {
			return none{}, ErrGuarded
		}
		if r.Dismiss {
			d.setTemporary(true)
		}
		d.linger(r.Survivors)
		return none{}, nil
	})
	serve(d, callJoin, func(who *caller.Process, r joinRequest) (journal.Session, error) {
		if word, _ := readMarker(d.store.Root()); word == temporaryWord {
			unmarkStanding(d.store.Root()) // this run takes the place of the one whose mount died
		}
		session, err := d.callers.Join(who, r.Args, r.Policy)
		if err != nil {
			return journal.Session{}, err
		}
		return session.Session, d.store.Place(session.Session, d.workspace, r.Dir)
	})
	serve(d, callStarted, func(who *caller.Process, pid int) (none, error) {
		if session := d.callers.SessionOf(who); session != nil {
			session.SetMain(pid)
		}
		return none{}, nil
	})
	serve(d, callLeave, func(who *caller.Process, _ none) (none, error) {
		d.callers.Leave(who)
		return none{}, nil
	})
	// This call stays open for the session's life, and so fails the moment that the daemon dies.
	callWatch.Serve(d.control, func(call control.Call, _ none) (ended bool, _ error) {
		session := d.callers.SessionOf(d.callers.Identify(call.Thread))
		if session == nil {
			return true, nil
		}
		select {
		case <-session.Ended:
			return true, nil
		case <-call.Cancel:
			return false, nil
		}
	})
}

func (d *daemon) serveHooks() {
	store := d.store
	serve(d, callGreet, func(who *caller.Process, greeting journal.SessionRequest) (journal.Session, error) {
		if d.callers.Guarded(who) {
			return store.OpenAgentSessionWithin(greeting, &who.Session.Session)
		}
		return store.OpenAgentSession(greeting)
	})
	serveAnyone(d, callFired, func(none) (map[string]disk.Time, error) { return store.LastHookTimes() })
	serveAnyone(d, callForgetFired, func(agent string) (none, error) { return none{}, store.ForgetHookTime(agent) })
	serveAnyone(d, callRecord, store.Record)
	serveAnyone(d, callRuling, store.Ruling)
	serveAnyone(d, callRulings, func(r pageRequest) ([]rulings.Ruling, error) { return store.Rulings(r.Before, r.Limit) })
	serveAnyone(d, callTakeGrant, store.TakeGrant)
	serve(d, callGrant, func(who *caller.Process, id uint64) (none, error) {
		ruling, err := store.Ruling(id)
		if err != nil {
			return none{}, err
		}
		// A sandbox hides its ancestors from a process, but not from the daemon.
		if d.callers.Guarded(who) || descends(who.PID, ruling.Asker) {
			return none{}, ErrGuarded
		}
		return none{}, store.Grant(id)
	})
	serveAnyone(d, callSurvey, func(r survey.Request) ([]survey.Entry, error) { return store.Survey(context.Background(), r) })
	serveAnyone(d, callHold, func(r journal.HoldRequest) (journal.StepID, error) { return store.Hold(context.Background(), r) })
	serveAnyone(d, callSettle, func(none) (none, error) { return none{}, store.ResolveHolds() })
	serve(d, callAnnounce, func(who *caller.Process, r announcement) (none, error) {
		d.callers.Announce(who, r.Call, r.Paths, r.Step)
		return none{}, nil
	})
	serve(d, callAdmit, func(who *caller.Process, r admission) (_ uint64, err error) {
		call := r.Ruling.Call
		if call.Ruling, err = store.Record(r.Ruling); err == nil {
			d.callers.Announce(who, call, r.Paths, journal.StepID(r.Ruling.Step))
		}
		return call.Ruling, err
	})
	serve(d, callEndCalls, func(who *caller.Process, ending journal.Ending) (_ none, err error) {
		if d.callers.EndCalls(who, ending); store.MayHold() {
			err = store.EndCalls(ending)
		}
		return none{}, err
	})
	serve(d, callConclude, func(who *caller.Process, r conclusion) (held []journal.StepID, err error) {
		if store.MayHold() {
			held, err = store.Conclude(r.Call, r.Ended)
		}
		return append(held, d.callers.Conclude(who, r.Call, r.Ended)...), err
	})
}
