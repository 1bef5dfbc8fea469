// Package audit tells what guardfs decided, and what came of it. It only reads: each entry is
// worked out from the rulings and the steps, so the trail cannot disagree with them.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
	"guardfs/restore"
)

// The kinds of entry in the audit trail.
const (
	KindVerdict  = "verdict"
	KindGate     = "gate"
	KindOverride = "override"
	KindRefusal  = "refusal" // by the mount
	KindRestore  = "restore"
	KindExpiry   = "expiry"
)

// StepPrefix starts the id of an entry that comes from a step. The others have their ruling's number.
const StepPrefix = "step-"

func idOfStep(step journal.StepID) string { return fmt.Sprint(StepPrefix, step) }

// An Entry is one line of the audit trail. It is flat, and no field changes its type, for the sake of log shippers.
type Entry struct {
	ID           string           `json:"id"`
	Kind         string           `json:"kind"`
	Time         time.Time        `json:"time"`
	Session      string           `json:"session"`
	AgentSession string           `json:"agent_session,omitempty"`
	Caller       string           `json:"caller"`
	Decision     policy.Decision  `json:"decision"`
	Code         policy.Code      `json:"code"`
	Rule         string           `json:"rule"`
	Reason       string           `json:"reason,omitempty"`
	Command      string           `json:"command"`
	Cwd          string           `json:"cwd,omitempty"`
	Steps        []journal.StepID `json:"steps,omitempty"`
	Overrides    string           `json:"overrides,omitempty"`
	*policy.GateRecord
}

// A Filter selects entries. The zero value selects all.
type Filter struct {
	Session      journal.Session
	Decisions    []policy.Decision
	Since, Until time.Time
}

func (f Filter) selects(e Entry) bool {
	return (f.Session.ID == "" || f.Session.ID == e.Session || f.Session.ID == e.AgentSession) &&
		(f.Decisions == nil || slices.Contains(f.Decisions, e.Decision)) &&
		!e.Time.Before(f.Since) && (f.Until.IsZero() || e.Time.Before(f.Until))
}

func (f Filter) selectsRuling(r rulings.Ruling) bool {
	return f.selects(Entry{Session: r.Call.Session, AgentSession: r.Call.Conversation, Time: r.Time.Time(), Decision: r.Decision})
}

// A Trail is what a journal has on record, oldest first.
type Trail struct {
	Filter
	workspace string
	rulings   []rulings.Ruling
	steps     []journal.Step
	// refused holds the changes that the mount refused to each step.
	refused map[journal.StepID][]restore.Item
}

// Read reads a workspace's records, or the user's if it has none. A session's id, if one is given, narrows the filter.
// Where nothing was ever recorded, the trail is empty.
func Read(ctx context.Context, path, session string, f Filter, notify func(string)) (*Trail, error) {
	t := &Trail{Filter: f, workspace: path, refused: map[journal.StepID][]restore.Item{}}
	w, err := workspace.OpenRecords(path, workspace.IsMarked(path), false, notify)
	if errors.Is(err, journal.ErrNoStore) && session == "" {
		return t, nil
	} else if err != nil {
		return nil, err
	}
	return t, w.Use(func(w *workspace.Workspace) (err error) {
		if session != "" {
			if t.Session, err = restore.FindSession(w, session); err != nil {
				return err
			}
		}
		return t.read(ctx, w)
	})
}

func (t *Trail) read(ctx context.Context, j *workspace.Workspace) error {
	for ruling, err := range journal.AllRulings(j.Rulings) {
		if err != nil {
			return err
		}
		if ruling.Time.Time().Before(t.Since.Add(-rulings.RefusalLife)) { // until then it can still be overridden
			break
		}
		t.rulings = append(t.rulings, ruling)
	}
	for step, err := range journal.AllSteps(j) {
		if err != nil {
			return err
		}
		lost := step.Expiry != nil || len(step.Thinnings) > 0
		if step.Kind == journal.KindHousekeeping || !lost && step.End.Time().Before(t.Since) {
			continue
		}
		summary, err := restore.SummaryOf(ctx, j, step)
		if _, some := summary.Tallies[journal.Refused]; some && err == nil {
			var net []restore.Item
			net, err = restore.Net(ctx, j, step)
			t.refused[step.ID] = slices.DeleteFunc(net, func(item restore.Item) bool { return item.Effect != journal.Refused })
		}
		if err != nil {
			return err
		}
		if step.Summary = &summary; restore.Listed(step, summary) || lost {
			t.steps = append(t.steps, step)
		}
	}
	slices.Reverse(t.rulings)
	slices.Reverse(t.steps)
	return nil
}

// followers returns the steps that each ruling led to.
func (t *Trail) followers() map[uint64][]journal.StepID {
	listed, steps := map[journal.StepID]bool{}, map[uint64][]journal.StepID{}
	for _, step := range t.steps {
		listed[step.ID], steps[step.Ruling] = true, append(steps[step.Ruling], step.ID)
	}
	for _, ruling := range t.rulings {
		if listed[journal.StepID(ruling.Step)] {
			steps[ruling.ID] = slices.Insert(steps[ruling.ID], 0, journal.StepID(ruling.Step))
		}
		// A script that checks a command and then runs it is one step, which began before the ruling or after it.
		if ruling.Call.Agent == rulings.ByCheck && !ruling.Question && !ruling.Decision.Stops() && ruling.Code != policy.AllowNoop && steps[ruling.ID] == nil {
			at := slices.IndexFunc(t.steps, func(step journal.Step) bool {
				sameWork := step.Session == ruling.Call.Session || strings.Contains(step.Command, ruling.Call.Command)
				return step.Agent == "" && step.Kind == journal.KindCommand && sameWork &&
					step.End.Time().After(ruling.Time.Time()) && step.Start.Time().Before(ruling.Time.Time().Add(time.Minute))
			})
			if at >= 0 && t.steps[at].Session != "" {
				steps[ruling.ID] = []journal.StepID{t.steps[at].ID}
			}
		}
	}
	return steps
}

// Entries returns those that the filter selects, oldest first.
func (t *Trail) Entries() (entries []Entry) {
	followers := t.followers()
	for _, ruling := range t.rulings {
		entries = append(entries, entriesOfRuling(ruling, followers[ruling.ID])...)
	}
	for _, step := range t.steps {
		entries = append(entries, t.entriesOfStep(step)...)
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return !t.selects(e) })
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries
}

func entriesOfRuling(r rulings.Ruling, steps []journal.StepID) (entries []Entry) {
	base := Entry{
		ID: strconv.FormatUint(r.ID, 10), Time: r.Time.Time(), Session: r.Call.Session, AgentSession: r.Call.Conversation,
		Caller: r.Call.Agent, Command: r.Call.Command, Cwd: r.Dir,
	}
	for _, g := range r.Gates {
		checked := base
		checked.Kind, checked.Rule, checked.Decision, checked.Code = KindGate, "gate", policy.Allow, policy.AllowGateClean
		if checked.GateRecord = &g; g.Failed || g.Findings > 0 {
			checked.Decision, checked.Code = policy.Block, r.Code
		}
		entries = append(entries, checked)
	}
	verdict := base
	verdict.Kind, verdict.Decision, verdict.Code, verdict.Rule, verdict.Reason, verdict.Steps = KindVerdict, r.Decision, r.Code, r.Rule, r.Reason, steps
	if r.Code == policy.PurgedByPerson {
		verdict.Kind = KindExpiry
	}
	if r.Overrides != 0 {
		verdict.Overrides = strconv.FormatUint(r.Overrides, 10)
	}
	if entries = append(entries, verdict); r.Granted != nil {
		granted := base
		granted.Kind, granted.Time, granted.Caller, granted.Rule = KindOverride, r.Granted.Time(), "person", r.Rule
		granted.Decision, granted.Code = policy.Allow, policy.AllowOverride
		entries = append(entries, granted)
	}
	return entries
}

func (t *Trail) entriesOfStep(step journal.Step) (entries []Entry) {
	base := Entry{
		ID: idOfStep(step.ID), Time: step.Start.Time(), Session: step.Session, AgentSession: step.Conversation,
		Command: step.Command, Steps: []journal.StepID{step.ID}, Decision: policy.Allow,
	}
	const most = 100
	for _, item := range t.refused[step.ID][:min(len(t.refused[step.ID]), most)] {
		refusal := base
		refusal.Kind, refusal.Caller, refusal.Decision, refusal.Code, refusal.Reason = KindRefusal, "mount", policy.Block, item.Code, "a change to "+text.Quote(item.Path)
		entries = append(entries, refusal)
	}
	if step.Kind.Recovers() {
		recovery := base
		recovery.Kind, recovery.Caller, recovery.Code = KindRestore, cmp.Or(step.Agent, string(step.Kind)), policy.AllowRecoverable
		entries = append(entries, recovery)
	}
	for _, thinning := range step.Thinnings {
		thinned := base
		thinned.Kind, thinned.Time, thinned.Caller, thinned.Code = KindExpiry, thinning.Time.Time(), "retention", thinning.Code
		thinned.Reason = "versions were dropped ahead of their step"
		entries = append(entries, thinned)
	}
	if step.Expiry != nil {
		expiry := base
		expiry.Kind, expiry.Time, expiry.Caller, expiry.Code = KindExpiry, step.Expiry.Time.Time(), "retention", step.Expiry.Code
		if expiry.Code == policy.PurgedByPerson {
			expiry.Caller = "person"
		}
		entries = append(entries, expiry)
	}
	return entries
}

// A Story is a decision with all that belongs to it.
type Story struct {
	Entry
	// Events are the entries of the decision, of the refusal that it overrides or its override, and of its steps.
	Events []Entry `json:"events"`
	// Followed are those steps, each with its summary.
	Followed []journal.Step `json:"-"`
}

// Story gathers what belongs to the entry with this id.
func (t *Trail) Story(id string) (s Story, found bool) {
	entries := t.Entries()
	related := map[string]bool{id: true}
	for _, e := range entries {
		if e.Kind == KindVerdict && slices.ContainsFunc(e.Steps, func(step journal.StepID) bool { return idOfStep(step) == id }) {
			related[e.ID] = true
		}
	}
	// A call may be refused and overridden more than once, for one reason after another.
	for before := 0; before != len(related); {
		before = len(related)
		for _, e := range entries {
			if e.Overrides != "" && (related[e.ID] || related[e.Overrides]) {
				related[e.ID], related[e.Overrides] = true, true
			}
		}
	}
	for _, e := range entries {
		if related[e.ID] && e.Kind == KindVerdict {
			for _, step := range e.Steps {
				related[idOfStep(step)] = true
			}
		}
	}
	for _, step := range t.steps {
		own := idOfStep(step.ID)
		if slices.ContainsFunc(step.Reverses, func(reversed journal.StepID) bool { return related[idOfStep(reversed)] }) {
			related[own] = true
		} else if related[own] {
			s.Followed = append(s.Followed, step)
		}
	}
	for _, e := range entries {
		if related[e.ID] {
			s.Events = append(s.Events, e)
		}
		if e.Kind != KindGate && e.Kind != KindOverride && (e.ID == id || !found && related[e.ID] && strings.HasPrefix(id, StepPrefix)) {
			s.Entry, found = e, true
		}
	}
	return s, found
}
