package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/journal"
)

func explainVerb() *cli.Command {
	return &cli.Command{
		Name: "explain", Usage: "tell one decision's story: its checks, any override, and the step that followed", ArgsUsage: "ID",
		Description: "`guardfs audit` lists the ids.\n\nExample: guardfs explain 12",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, explain),
	}
}

// A story is a decision with all that belongs to it.
type story struct {
	entry
	// Events are the entries of the decision, of the refusal that it overrides or its override, and of its steps.
	Events []entry `json:"events"`
	// Followed are those steps.
	Followed []render.StepJSON `json:"followed"`

	steps []journal.Step
}

func explain(in *invocation) error {
	id := in.Args().First()
	if _, err := strconv.ParseUint(strings.TrimPrefix(id, stepPrefix), 10, 63); err != nil {
		return usageError(in.Context, errors.New("give an id from `guardfs audit`, such as 12 or step-3"))
	}
	var t trail
	err := in.withTrail(func(j journal.Journal) (err error) {
		t, err = readTrail(j, time.Time{})
		return err
	})
	if err != nil && !errors.Is(err, journal.ErrNoStore) {
		return err
	}
	s, found := t.storyOf(id)
	if !found {
		return fmt.Errorf("no decision %s is on record here; `guardfs audit` lists them", id)
	}
	if in.wantsJSON() {
		return in.out.JSON(s)
	}
	in.tell(s)
	return nil
}

func (t trail) storyOf(id string) (s story, found bool) {
	entries := t.entries()
	related := map[string]bool{id: true}
	for _, e := range entries {
		if e.Kind == kindVerdict && slices.ContainsFunc(e.Steps, func(step uint64) bool { return fmt.Sprint(stepPrefix, step) == id }) {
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
		if related[e.ID] && e.Kind == kindVerdict {
			for _, step := range e.Steps {
				related[fmt.Sprint(stepPrefix, step)] = true
			}
		}
	}
	s.Followed = []render.StepJSON{}
	for _, step := range t.steps {
		own := fmt.Sprint(stepPrefix, step.ID)
		if slices.ContainsFunc(step.Reverses, func(reversed journal.StepID) bool { return related[fmt.Sprint(stepPrefix, reversed)] }) {
			related[own] = true
		} else if related[own] {
			s.steps, s.Followed = append(s.steps, step), append(s.Followed, render.StepToJSON(step, *step.Summary))
		}
	}
	for _, e := range entries {
		if related[e.ID] {
			s.Events = append(s.Events, e)
		}
		if e.Kind != kindGate && e.Kind != kindOverride && (e.ID == id || !found && related[e.ID] && strings.HasPrefix(id, stepPrefix)) {
			s.entry, found = e, true
		}
	}
	return s, found
}

func (in *invocation) tell(s story) {
	fmt.Fprintf(in.out, "%-9s %s\n", "command", text.Printable(s.Command))
	from := cmp.Or(s.Caller, "an unknown caller")
	if s.Session != "" {
		from += ", in session " + s.Session
	}
	if s.Cwd != "" {
		from += ", in " + text.Quote(s.Cwd)
	}
	fmt.Fprintf(in.out, "%-9s %s\n\n", "from", text.Printable(from))
	for _, e := range s.Events {
		fmt.Fprintf(in.out, "%s  %-8s %-8s %s\n", text.When(e.Time), e.ID, e.Kind, text.Printable(e.describe()))
	}
	for _, step := range s.steps {
		fmt.Fprintf(in.out, "\nstep %d, which is %s: %s\n", step.ID, step.State, text.OneLine(step.Command))
		in.out.Summary(in.place(), "  ", *step.Summary)
	}
	if len(s.steps) == 0 && !strings.HasPrefix(s.ID, stepPrefix) {
		fmt.Fprintln(in.out, "\nno step followed: nothing in the workspace is known to have changed")
	}
}

func (e entry) describe() string {
	switch e.Kind {
	case kindGate:
		outcome := text.Count(e.Findings, "finding")
		if e.TimedOut {
			outcome = "failed: it timed out"
		} else if e.Failed {
			outcome = fmt.Sprintf("failed, with exit %d", e.Exit)
		}
		return fmt.Sprintf("%s %s: %s: %s, in %d ms", e.Decision, e.Code, text.Quote(e.Checker), outcome, e.Millis)
	case kindOverride:
		return string(e.Code) + ": the person let it pass once"
	case kindRestore:
		return e.Command
	}
	written := fmt.Sprintf("%s %s", e.Decision, e.Code)
	if e.Rule != "" {
		written += " by the rule " + e.Rule
	}
	if e.Reason != "" {
		written += ": " + e.Reason
	}
	return written
}
