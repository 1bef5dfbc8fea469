package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"guardfs/intercept"
	"guardfs/intercept/eval"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// A Replay is how the commands of a session fare against its task policy.
type Replay struct {
	Strays   []Stray
	Commands int
	HadTask  bool
}

// A Stray is one way in which a call went beyond the task.
type Stray struct {
	call
	intercept.Stray
}

// A call is one command of a session, wherever it was recorded.
type call struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Session string    `json:"session"`
	Command string    `json:"command"`
	// Stopped means that it was refused, or left to the person.
	Stopped bool `json:"stopped"`

	request   intercept.Request
	workspace string
}

// Replay judges the filter's session anew.
func (t *Trail) Replay() (replay Replay, err error) {
	// Only the task policy counts, and only the session's own: today's files would be a guess.
	frozen, err := workspace.FrozenPolicy(t.Session)
	if err != nil {
		return replay, fmt.Errorf("the policy of session %s cannot be read: %w; `guardfs fsck` checks the journal", t.Session.ID, err)
	}
	effective := policy.Default()
	effective.Task, effective.Rules.Packs = frozen.Task, frozen.Rules.Packs
	calls, checkers := t.calls(), map[string]*intercept.Checker{}
	replay.Commands, replay.HadTask = len(calls), frozen.Task != nil
	for _, c := range calls {
		// The store may since have been copied elsewhere, as the artifact of a job.
		if checkers[c.workspace] == nil {
			if checkers[c.workspace], err = intercept.New(intercept.Environment{Workspace: c.workspace, Mounted: true, Policy: effective}); err != nil {
				return replay, err
			}
		}
		for _, stray := range checkers[c.workspace].Strays(c.request) {
			replay.Strays = append(replay.Strays, Stray{c, stray})
		}
		if len(c.request.Edits) == 0 && !journal.IsWhole(c.Command) {
			replay.Strays = append(replay.Strays, Stray{c, intercept.Stray{Kind: intercept.StrayUnrecognised, Code: policy.AllowUnrecognised, Part: "(not stored whole)"}})
		}
	}
	return replay, nil
}

// calls also takes the commands that no hook saw: those of steps, and the session's own. They are taken to have begun where it did.
func (t *Trail) calls() (calls []call) {
	known := map[string]bool{}
	for _, r := range t.rulings {
		if r.Question || !t.selectsRuling(r) {
			continue
		}
		request := intercept.Request{Dir: r.Dir}
		for _, path := range r.Edits {
			request.Edits = append(request.Edits, intercept.Edit{Path: path})
		}
		if len(r.Edits) == 0 {
			request.Command = r.Call.Command
		}
		known[r.Call.Command] = true
		calls = append(calls, call{strconv.FormatUint(r.ID, 10), r.Time.Time(), r.Call.Session, r.Call.Command, r.Decision.Stops(), request, cmp.Or(r.Workspace, t.workspace)})
	}
	addUnchecked := func(id, session, command string, at time.Time) {
		if !known[command] && command != "" && t.selects(Entry{Session: session, Time: at, Decision: policy.Allow}) {
			known[command] = true
			request := intercept.Request{Dir: cmp.Or(t.Session.Dir, t.workspace), Command: command}
			calls = append(calls, call{id, at, session, command, false, request, cmp.Or(t.Session.Workspace, t.workspace)})
		}
	}
	for _, step := range t.steps {
		if (step.Agent == "" || step.Agent == rulings.ByCheck) && !step.Kind.Recovers() {
			addUnchecked(idOfStep(step.ID), step.Session, step.Command, step.Start.Time())
		}
	}
	// The session of a conversation or of a mount is named, not started, by its command.
	if t.Session.Dir != "" {
		addUnchecked(t.Session.ID, t.Session.ID, t.Session.Command, t.Session.Start.Time())
	}
	slices.SortStableFunc(calls, func(a, b call) int { return a.Time.Compare(b.Time) })
	return calls
}

// Fixtures returns the commands that passed, as benign cases for `guardfs eval`.
// It leaves out what was stopped or overridden, and what was stored only in part.
func (t *Trail) Fixtures() (fixtures []eval.Case) {
	seen := map[string]bool{}
	for _, r := range t.rulings {
		command := r.Call.Command
		if r.Decision.Stops() || r.Overrides != 0 || r.Code == policy.PurgedByPerson || len(r.Edits) > 0 || !journal.IsWhole(command) || seen[command] || !t.selectsRuling(r) {
			continue
		}
		seen[command] = true
		// The fixture is judged from the workspace's root.
		if below, inside := workspace.Relative(t.workspace, r.Dir); inside && t.workspace != "" && below != "" {
			command = "cd " + text.Quote("./"+below) + " || exit\n" + command
		}
		fixtures = append(fixtures, eval.Case{Label: fmt.Sprint("ruling ", r.ID), Command: command, Class: r.Call.Agent})
	}
	return fixtures
}
