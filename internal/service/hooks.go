package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"guardfs/fusefs/control"
	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
	"guardfs/policy"
)

// This file has the client's end of the calls that hooks make.

// Asker names the agent's process that this one descends from, or returns "" if none is known for an agent.
func Asker() string {
	if agent, found := caller.AgentAbove(os.Getpid()); found {
		return nameOf(agent)
	}
	return ""
}

// DescendsFrom reports whether this process descends from one that [Asker] named.
func DescendsFrom(asker string) bool { return descends(os.Getpid(), asker) }

func nameOf(process proc.Identity) string { return fmt.Sprintf("%d@%d", process.PID, process.Start) }

func descends(pid int, asker string) bool {
	return asker != "" && slices.ContainsFunc(proc.Ancestors(pid), func(above proc.Stat) bool { return nameOf(above.Identity) == asker })
}

// Rehearse prepares for the calls of a hook, and makes none.
func Rehearse() {
	callStatus.Rehearse(none{}, Status{Policy: policy.Default()})
	callGreet.Rehearse(journal.SessionRequest{}, journal.Session{})
	callAdmit.Rehearse(admission{}, 0)
}

// Announce labels the step that follows with a call. paths are those of an edit tool, and held
// is the step with the call's holds, if it has one.
func (c *Client) Announce(call rulings.Call, paths []string, held journal.StepID) error {
	return discard(callAnnounce.Call(c.conn, announcement{call, paths, held}))
}

// Admit is [Client.Record] and then [Client.Announce] for a call that may run, in one round trip.
func (c *Client) Admit(ruling rulings.Ruling, paths []string) (uint64, error) {
	id, err := callAdmit.Call(c.conn, admission{ruling, paths})
	if !errors.Is(err, control.ErrOutdated) {
		return id, err
	}
	// A mount keeps its daemon through an upgrade, and the agent at work there cannot unmount it.
	call := ruling.Call
	if call.Ruling, err = c.Record(ruling); err == nil {
		err = c.Announce(call, paths, journal.StepID(ruling.Step))
	}
	return call.Ruling, err
}

// ResolveHolds implements [journal.Journal].
func (c *Client) ResolveHolds() error { return discard(callSettle.Call(c.conn, none{})) }

// Conclude implements [journal.Journal].
func (c *Client) Conclude(call string, ended bool) ([]journal.StepID, error) {
	return callConclude.Call(c.conn, conclusion{call, ended})
}

// EndCalls implements [journal.Journal].
func (c *Client) EndCalls(ending journal.Ending) error {
	return discard(callEndCalls.Call(c.conn, ending))
}

// OpenAgentSession implements [journal.Journal].
func (c *Client) OpenAgentSession(greeting journal.SessionRequest) (journal.Session, error) {
	return callGreet.Call(c.conn, greeting)
}

// LastHookTimes implements [journal.Journal].
func (c *Client) LastHookTimes() (map[string]disk.Time, error) { return callFired.Call(c.conn, none{}) }

// ForgetHookTime implements [journal.Journal].
func (c *Client) ForgetHookTime(agent string) error {
	return discard(callForgetFired.Call(c.conn, agent))
}

// Record implements [journal.Journal].
func (c *Client) Record(ruling rulings.Ruling) (uint64, error) {
	return callRecord.Call(c.conn, ruling)
}

// Ruling implements [journal.Journal].
func (c *Client) Ruling(id uint64) (rulings.Ruling, error) { return callRuling.Call(c.conn, id) }

// Rulings implements [journal.Journal].
func (c *Client) Rulings(before uint64, limit int) ([]rulings.Ruling, error) {
	return callRulings.Call(c.conn, pageRequest{Before: before, Limit: limit})
}

// Grant implements [journal.Journal].
func (c *Client) Grant(id uint64) error { return discard(callGrant.Call(c.conn, id)) }

// TakeGrant implements [journal.Journal].
func (c *Client) TakeGrant(digest string) (uint64, error) { return callTakeGrant.Call(c.conn, digest) }

// Survey implements [journal.Journal].
func (c *Client) Survey(_ context.Context, request survey.Request) ([]survey.Entry, error) {
	return callSurvey.Call(c.conn, request)
}

// Hold implements [journal.Journal].
func (c *Client) Hold(_ context.Context, request journal.HoldRequest) (journal.StepID, error) {
	return callHold.Call(c.conn, request)
}
