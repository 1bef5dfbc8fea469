package enforce

import (
	"context"
	"errors"

	"guardfs/intercept"
	"guardfs/journal"
	"guardfs/policy"
)

// A risk is what a call may destroy that no mount would keep.
type risk struct {
	targets []policy.Target
	// unknown is why the targets cannot be told.
	unknown error
	// moves risk nothing. They are put on record where that can be done, and never stop a call.
	moves []policy.Move
}

func (r risk) any() bool { return len(r.targets) > 0 || r.unknown != nil }

func (c *call) atRisk(assessment *intercept.Assessment) (r risk) {
	// A new file is not worth a store of its own.
	if !c.question && (!c.elsewhere || assessment.Code != policy.AllowNoop) {
		r.targets, r.unknown = assessment.Targets()
		r.moves = assessment.Moves()
	}
	return r
}

// keep holds copies of the targets, and returns their step.
func (c *call) keep(ctx context.Context, r risk, effective *policy.Policy) (journal.StepID, error) {
	if r.unknown != nil {
		return 0, r.unknown
	}
	store, id := &c.records, c.id
	if c.elsewhere && c.journal != nil {
		// Only now is it known that the call goes ahead. Its ruling stays beside the refusal that it overrides.
		store, id.Session = &records{Enforcer: c.Enforcer}, ""
		defer store.close()
		store.open(true)
	}
	if store.journal == nil {
		return 0, store.fault
	}
	if c.caller == check {
		_ = store.journal.ResolveHolds() // no hook comes after this caller's commands
	}
	step, err := store.journal.Hold(ctx, journal.HoldRequest{
		Call: id, Targets: r.targets, Moves: r.moves, Policy: effective,
		Lingers: intercept.MayLinger(c.request.Command), Creates: len(c.request.Edits) > 0,
		Removes: c.caller == agent && intercept.OnlyRemoves(c.request.Command),
	})
	if err == nil && step != 0 {
		store.journal.ExpireIfDue(effective)
	}
	return step, err
}

func notKept(v intercept.Verdict, cause error) intercept.Verdict {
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
