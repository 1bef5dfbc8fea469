package enforce

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"guardfs/intercept"
	"guardfs/internal/agents"
	"guardfs/internal/caller"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// An approval lets a call pass a refusal once. The zero value is none.
//
// A call meets the classifier, then the gates, then the keeping of its targets. An approval
// covers the objections up to the one that the person saw, and no later one.
type approval struct{ refusal rulings.Ruling }

func (a approval) waivesKeeping() bool { return a.refusal.Code == policy.CompensationFailed }

func (a approval) waivesGates() bool {
	return a.waivesKeeping() || a.refusal.Code == policy.BlockGateFindings || a.refusal.Code == policy.BlockGateFailed
}

// covers is false for an `ask` that a later objection had hidden, so that the person never saw it.
func (a approval) covers(v intercept.Verdict) bool {
	unseen := v.Decision == policy.Ask && a.waivesGates() && a.refusal.Overrides == 0
	return a.refusal.ID != 0 && !unseen
}

// takeApproval consumes the approval of the call with this digest, unless the person has just given one.
func (c *call) takeApproval(digest string, approved uint64) (a approval, err error) {
	if approved == 0 {
		approved, err = c.journal.TakeGrant(digest)
	}
	if approved != 0 && err == nil {
		a.refusal, err = c.journal.Ruling(approved)
	}
	return a, err
}

// Allow lets the call that a ruling refused pass once, and returns that ruling.
// It fails with [service.ErrGuarded] for the agent that was refused.
func (e Enforcer) Allow(id uint64) (refusal rulings.Ruling, err error) {
	w, err := workspace.OpenRecords(e.Workspace, false, false, e.Notify)
	if err == nil {
		defer w.Close()
		refusal, err = w.Ruling(id)
	}
	switch {
	case errors.Is(err, journal.ErrNoStore) || errors.Is(err, journal.ErrNotFound) || err == nil && refusal.Digest == "":
		return refusal, fmt.Errorf("there is no refusal %d here; run this in the folder that the refusal named", id)
	case err != nil:
		return refusal, err
	case refusal.Granted != nil || time.Since(refusal.Time.Time()) > rulings.RefusalLife:
		return refusal, fmt.Errorf("refusal %d is over a day old, or was let pass before; have the command sent again, for a new number", id)
	case isAsker(refusal):
		return refusal, service.ErrGuarded
	}
	return refusal, w.Grant(id)
}

// isAsker reports whether this process works for the agent that was refused. A sandbox hides the
// agent's process, but its commands still inherit the id of its session, or at least its name.
func isAsker(refusal rulings.Ruling) bool {
	return caller.Descends(os.Getpid(), refusal.Asker) || slices.ContainsFunc(os.Environ(), inheritedFrom(refusal.Call))
}

// inheritedFrom tells whether a NAME=VALUE of an environment shows it to come from the agent that made a call.
func inheritedFrom(call rulings.Call) func(setting string) bool {
	marker := agents.Named(call.Agent).Marker
	return func(setting string) bool {
		name, value, _ := strings.Cut(setting, "=")
		return value != "" && (name == marker || strings.HasSuffix(name, "_SESSION_ID") && value == call.Conversation)
	}
}
