package main

import (
	"context"
	"errors"

	"guardfs/intercept"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// stakes are what a call puts at risk that no mount would keep.
type stakes struct {
	targets    []policy.Target
	unknowable error
	// moves risk nothing. They are put on record where that can be done, and never stop a call.
	moves []journal.Move
}

func (s stakes) any() bool { return len(s.targets) > 0 || s.unknowable != nil }

func (e *enforcer) stakesOf(assessment *intercept.Assessment) (s stakes) {
	// A new file is not worth a store of its own.
	if !e.onlyAsks && (!e.elsewhere || assessment.Code != policy.AllowNoop) {
		s.targets, s.unknowable = assessment.Targets()
		s.moves = assessment.Moves()
	}
	return s
}

func (e *enforcer) hold(at stakes, effective *policy.Policy) (journal.StepID, error) {
	if at.unknowable != nil {
		return 0, at.unknowable
	}
	if e.elsewhere && e.journal != nil {
		// Only now is it known that the call goes ahead. Its ruling stays beside the refusal that it overrides.
		own := *e
		own.journal, own.call.Session = nil, ""
		defer own.close()
		own.open(true)
		return own.hold(at, effective)
	}
	if e.journal == nil {
		return 0, e.fault
	}
	if e.call.Agent == rulings.ByCheck {
		_ = e.journal.ResolveHolds() // no hook comes after this caller's commands
	}
	step, err := e.journal.Hold(context.Background(), journal.HoldRequest{
		Call: e.call, Targets: at.targets, Moves: at.moves, Policy: effective,
		Lingers: intercept.MayLinger(e.request.Command), Creates: len(e.request.Edits) > 0,
		Removes: e.greets && intercept.OnlyRemoves(e.request.Command),
	})
	if err == nil && step != 0 {
		e.journal.ExpireIfDue(step, effective)
	}
	return step, err
}

func unkept(v intercept.Verdict, cause error) intercept.Verdict {
	if errors.Is(cause, policy.ErrProtected) {
		return intercept.Verdict{
			Decision: policy.Block, Code: policy.BlockProtectedPath, Part: v.Part, Reason: "it would destroy " + cause.Error(),
			Instead: "Leave that path out. `guardfs policy` lists what is protected.",
		}
	}
	return intercept.Verdict{
		Decision: policy.Block, Code: policy.CompensationFailed, Part: v.Part, Target: v.Target,
		Reason:  "there is no mount, and what it destroys could not be kept first: " + cause.Error(),
		Instead: "Name fewer paths, delete with `guardfs rm PATH`, which needs no copy, or work under `guardfs run`.",
	}
}
