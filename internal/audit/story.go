package audit

import (
	"slices"
	"strings"

	"guardfs/journal"
)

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
