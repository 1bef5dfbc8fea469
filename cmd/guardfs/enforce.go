package main

import (
	"cmp"
	"errors"
	"fmt"

	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// An enforcer acts on verdicts on the calls that start in one workspace: it classifies, keeps what no
// mount would, and puts the ruling on record.
type enforcer struct {
	*invocation
	call    rulings.Call
	request intercept.Request
	// alsoEdits are paths of the workspace that the caller changes for the call, besides those of the request.
	alsoEdits []string
	// settles means that the workspace is the caller's own, so that a store may be made in it just for the records.
	settles bool
	// greets is set for an agent, whose conversation has a session. restarts freezes its policy anew.
	greets, restarts bool
	// canAsk means that an `ask` may go ahead without coming back, and person that the call was typed by one.
	canAsk, person bool
	// onlyAsks is set for a plain check or an agent's review, which keeps nothing, and is recorded only where there is a store already.
	onlyAsks bool
	// approved is the ruling that the person has just said yes to.
	approved uint64

	journal *workspace.Workspace
	// elsewhere means that the journal is not the workspace's own.
	elsewhere bool
	// fault is why there is no journal.
	fault error
}

// A ruling is a verdict that is on record, unless its ID is 0.
type ruling struct {
	intercept.Verdict
	ID uint64 `json:"id,omitempty"`
	// Step holds the copies that were made for it.
	Step journal.StepID `json:"step,omitempty"`
}

func (e *enforcer) open(own bool) {
	e.close()
	if e.onlyAsks && e.workspace == "" {
		e.fault = journal.ErrNoStore
		return
	}
	e.journal, e.fault = workspace.OpenRecords(e.workspace, own || e.onlyAsks, !e.onlyAsks, notify)
	e.elsewhere = e.journal != nil && e.journal.Elsewhere || errors.As(e.fault, new(workspace.ElsewhereError))
}

// state is that of an unmounted workspace while no journal is open.
func (e *enforcer) state() workspace.State {
	if e.journal == nil {
		return workspace.State{Path: e.workspace}
	}
	return e.journal.State
}

func (e *enforcer) close() {
	if e.journal != nil {
		e.journal.Close() // what it could not sync, the next to open it recovers
		e.journal = nil
	}
}

// enforce decides on the call. If the decision does not stop it, it may run.
func (e *enforcer) enforce() (r ruling, err error) {
	defer e.close()
	if !e.onlyAsks {
		if notice, err := e.remountIfDead(); err != nil {
			return r, err
		} else if notice != "" {
			return e.refuseOnce(notice), nil
		}
	}
	// A person's harmless lines are not recorded, so most of them need no store.
	if !e.person || mounts.Above(e.workspace) != "" {
		e.open(e.settles)
	}
	assessment, env, err := e.assess()
	if err != nil {
		return r, err
	}
	r.Verdict, e.call.Command = assessment.Verdict, cmp.Or(e.call.Command, e.request.Command)
	at, gates := e.stakesOf(assessment), assessment.Gates()
	if e.person && e.journal == nil && !at.any() && len(gates) == 0 && !r.Decision.Stops() {
		return r, nil
	}
	if keeps := len(at.targets) > 0 && r.Decision != policy.Block; e.journal == nil && e.fault == nil || e.elsewhere && keeps {
		e.open(e.settles || keeps)
		if _, err := e.environment(); err != nil {
			return r, err
		}
		at = e.stakesOf(assessment) // a store that is new may be among them
	}

	record := e.newRecord()
	var overridden rulings.Ruling
	if e.journal != nil && (r.Decision.Stops() || at.any() || len(gates) > 0) {
		if overridden, err = e.leave(record.Digest); err != nil {
			return r, err
		}
	}
	// A person's leave covers the objections up to the one that they saw, and no later one.
	waivesHold := overridden.Code == policy.CompensationFailed
	waivesGates := waivesHold || overridden.Code == policy.BlockGateFindings || overridden.Code == policy.BlockGateFailed
	unseen := r.Decision == policy.Ask && waivesGates && overridden.Overrides == 0
	if record.Overrides = overridden.ID; overridden.ID != 0 && !unseen {
		r.Verdict = intercept.Verdict{Decision: policy.Allow, Code: policy.AllowOverride, Reason: "the person let it pass once"}
		for i := range at.targets {
			at.targets[i].Sure = false
		}
	}
	if len(gates) > 0 && r.Decision != policy.Block && !waivesGates {
		e.without(func() { r.Verdict, record.Gates = passGates(r.Verdict, gates, e.whereRecorded(), gate.Run) })
	}
	if e.mayRun(r) && (at.any() || len(at.moves) > 0 && !e.elsewhere) {
		if r.Step, err = e.hold(at, env.Policy); err != nil && at.any() && !waivesHold {
			r.Verdict = unkept(assessment.Verdict, err)
		}
	}
	return e.record(r, record, append(assessment.Edited, e.alsoEdits...))
}

// without lets other commands have the store while something slow goes on.
func (e *enforcer) without(slow func()) {
	if e.journal != nil && !e.journal.Mounted {
		e.close()
		defer e.open(!e.elsewhere)
	}
	slow()
}

func (e *enforcer) newRecord() rulings.Ruling {
	// A question must not use up the leave that was given for the deed.
	request := fmt.Sprintf("%t%q%+v", e.onlyAsks, e.request.Command, e.request.Edits)
	const most = 256
	edits := e.request.Edits[:min(len(e.request.Edits), most)]
	return rulings.Ruling{
		Workspace: e.workspace, Question: e.onlyAsks, Dir: e.request.Dir, Digest: rulings.DigestOf(e.request.Dir, request),
		Edits: convert(edits, func(edit intercept.Edit) string { return edit.Path[:min(len(edit.Path), 4096)] }),
	}
}

func (e *enforcer) mayRun(r ruling) bool {
	return !r.Decision.Stops() || r.Decision == policy.Ask && e.canAsk
}

// leave returns the refusal that the person has let this call pass by, if there is one.
func (e *enforcer) leave(digest string) (rulings.Ruling, error) {
	id, err := e.approved, error(nil)
	if id == 0 {
		id, err = e.journal.TakeGrant(digest)
	}
	if id == 0 || err != nil {
		return rulings.Ruling{}, err
	}
	return e.journal.Ruling(id)
}

// record puts a ruling on record. Without that, only a call that destroys nothing goes ahead.
func (e *enforcer) record(r ruling, record rulings.Ruling, edited []string) (_ ruling, err error) {
	record.Call, record.Decision, record.Code, record.Rule, record.Reason = e.call, r.Decision, r.Code, r.Rule, r.Reason
	record.Step = uint64(r.Step)
	if r.Decision.Stops() && !e.person {
		record.Asker = service.Asker()
	}
	harmless := r.Code == policy.AllowNoop && len(record.Gates) == 0
	reviews := e.onlyAsks && e.greets
	records, announces := e.journal != nil && (!e.person || !harmless), e.state().Mounted && e.mayRun(r) && !reviews
	switch err = e.fault; {
	case records && announces:
		r.ID, err = e.journal.Admit(record, edited)
	case records:
		r.ID, err = e.journal.Record(record)
	case announces:
		err = e.journal.Announce(e.call, edited, r.Step)
	}
	if records {
		e.call.Ruling = r.ID
	}
	if err != nil && e.mayRun(r) && !harmless && !e.onlyAsks {
		return r, fmt.Errorf("the decision cannot be recorded: %w", err)
	}
	if err != nil {
		r.ID = 0
	}
	return r, nil
}

func (e *enforcer) whereRecorded() string {
	if e.workspace == "" {
		return e.dir
	}
	return e.workspace
}
