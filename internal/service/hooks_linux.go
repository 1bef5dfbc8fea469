package service

import (
	"context"

	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
	"guardfs/policy"
)

// Rehearse prepares for the calls of a hook, and makes none.
func Rehearse() {
	callStatus.method.Rehearse(none{}, Status{Policy: policy.Default()})
	callAgentSession.method.Rehearse(journal.SessionRequest{}, journal.Session{})
	callAdmit.method.Rehearse(admission{}, 0)
}

var callAgentSession = declare("agent session", func(r request, in journal.SessionRequest) (journal.Session, error) {
	if who := r.who(); r.callers.Guarded(who) {
		return r.store.OpenAgentSessionWithin(in, &who.Session.Session)
	}
	return r.store.OpenAgentSession(in)
})

// OpenAgentSession implements [journal.Sessions].
func (c *Client) OpenAgentSession(in journal.SessionRequest) (journal.Session, error) {
	return callAgentSession.ask(c, in)
}

var callHookTimes = declareStable("fired", func(r request, _ none) (map[string]disk.Time, error) { return r.store.LastHookTimes() })

// LastHookTimes implements [journal.Sessions].
func (c *Client) LastHookTimes() (map[string]disk.Time, error) { return callHookTimes.ask(c, none{}) }

var callForgetHookTime = declareStore("forget hook time", func(s *journal.Store, agent string) (none, error) { return none{}, s.ForgetHookTime(agent) })

// ForgetHookTime implements [journal.Sessions].
func (c *Client) ForgetHookTime(agent string) error { return callForgetHookTime.tell(c, agent) }

type announcement struct {
	Call  rulings.Call
	Paths []string
	Step  journal.StepID
}

var callAnnounce = declare("announce", func(r request, in announcement) (none, error) {
	r.callers.Announce(r.who(), in.Call, in.Paths, in.Step)
	return none{}, nil
})

// Announce labels the step that follows with a call. paths are those of an edit tool, and held
// is the step with the call's holds, if it has one.
func (c *Client) Announce(call rulings.Call, paths []string, held journal.StepID) error {
	return callAnnounce.tell(c, announcement{call, paths, held})
}

type admission struct {
	Ruling rulings.Ruling
	Paths  []string
}

var callAdmit = declare("admit", func(r request, in admission) (_ uint64, err error) {
	who, admitted := r.who(), in.Ruling.Call
	if admitted.Ruling, err = r.store.Record(in.Ruling); err == nil {
		r.callers.Announce(who, admitted, in.Paths, journal.StepID(in.Ruling.Step))
	}
	return admitted.Ruling, err
})

// Admit is [Client.Record] and then [Client.Announce] for a call that may run, in one round trip.
func (c *Client) Admit(ruling rulings.Ruling, paths []string) (uint64, error) {
	return callAdmit.ask(c, admission{ruling, paths})
}

var callSurvey = declareLong("survey", func(ctx context.Context, r request, in survey.Request) ([]survey.Entry, error) {
	return r.store.Survey(ctx, in)
})

// Survey implements [journal.Holder].
func (c *Client) Survey(ctx context.Context, in survey.Request) ([]survey.Entry, error) {
	return callSurvey.ask(ctx, c, in)
}

// Remove implements [journal.Holder]. The mount labels the step by itself.
func (c *Client) Remove(ctx context.Context, _ string, entries []survey.Entry) (journal.StepID, error) {
	return journal.RemoveThrough(ctx, c, entries)
}

var callHold = declareLong("hold", func(ctx context.Context, r request, in journal.HoldRequest) (journal.StepID, error) {
	return r.store.Hold(ctx, in)
})

// Hold implements [journal.Holder].
func (c *Client) Hold(ctx context.Context, in journal.HoldRequest) (journal.StepID, error) {
	return callHold.ask(ctx, c, in)
}

var callResolveHolds = declareStore("resolve holds", func(s *journal.Store, _ none) (none, error) { return none{}, s.ResolveHolds() })

// ResolveHolds implements [journal.Holder].
func (c *Client) ResolveHolds() error { return callResolveHolds.tell(c, none{}) }

type conclusion struct {
	Call  string
	Ended bool
}

var callConclude = declare("conclude", func(r request, in conclusion) (held []journal.StepID, err error) {
	who := r.who()
	if r.store.MayHold() {
		held, err = r.store.Conclude(in.Call, in.Ended)
	}
	return append(held, r.callers.Conclude(who, in.Call, in.Ended)...), err
})

// Conclude implements [journal.Holder].
func (c *Client) Conclude(call string, ended bool) ([]journal.StepID, error) {
	return callConclude.ask(c, conclusion{call, ended})
}

var callEndCalls = declare("end calls", func(r request, ending journal.Ending) (_ none, err error) {
	if r.callers.EndCalls(r.who(), ending); r.store.MayHold() {
		err = r.store.EndCalls(ending)
	}
	return none{}, err
})

// EndCalls implements [journal.Holder].
func (c *Client) EndCalls(ending journal.Ending) error { return callEndCalls.tell(c, ending) }

var callRecord = declareStore("record", (*journal.Store).Record)

// Record implements [rulings.Log].
func (c *Client) Record(ruling rulings.Ruling) (uint64, error) { return callRecord.ask(c, ruling) }

var callRuling = declareStore("ruling", (*journal.Store).Ruling)

// Ruling implements [rulings.Log].
func (c *Client) Ruling(id uint64) (rulings.Ruling, error) { return callRuling.ask(c, id) }

var callTakeGrant = declareStore("take grant", (*journal.Store).TakeGrant)

// TakeGrant implements [rulings.Log].
func (c *Client) TakeGrant(digest string) (uint64, error) { return callTakeGrant.ask(c, digest) }

var callRulings = declareStore("rulings", func(s *journal.Store, p page) ([]rulings.Ruling, error) { return s.Rulings(p.Before, p.Limit) })

// Rulings implements [rulings.Log].
func (c *Client) Rulings(before uint64, limit int) ([]rulings.Ruling, error) {
	return callRulings.ask(c, page{Before: before, Limit: limit})
}

var callGrant = declare("grant", func(r request, id uint64) (none, error) {
	ruling, err := r.store.Ruling(id)
	if err != nil {
		return none{}, err
	}
	// A sandbox hides its ancestors from a process, but not from the daemon.
	if who := r.who(); r.callers.Guarded(who) || caller.Descends(who.PID, ruling.Asker) {
		return none{}, ErrGuarded
	}
	return none{}, r.store.Grant(id)
})

// Grant implements [rulings.Log].
func (c *Client) Grant(id uint64) error { return callGrant.tell(c, id) }
