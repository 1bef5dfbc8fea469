package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"guardfs/journal"
)

// A Selection says which steps to undo or compare. With no field set, it is the newest that suits.
type Selection struct {
	Step    journal.StepID
	Since   string // a checkpoint, a step's number (itself included), an age such as "10m", or a local time
	Session string // an id, or "last"
}

// span returns what the selection names, undone or not.
func (s Selection) span(ctx context.Context, j Reader) (span, error) {
	switch {
	case s.Step != 0:
		step, err := findStep(j, s.Step)
		return span{steps: []journal.Step{step}}, err
	case s.Since != "":
		moment, err := resolvePoint(j, s.Since)
		if err == nil {
			err = j.WriteBackMaps()
		}
		if err != nil {
			return span{}, err
		}
		return spanSince(j, moment)
	case s.Session != "":
		session, err := FindSession(j, s.Session)
		if err != nil {
			return span{}, err
		}
		steps, err := sessionSteps(j, session)
		return span{steps: steps}, err
	}
	step, err := NewestListed(ctx, j)
	return span{steps: []journal.Step{step}}, err
}

// findStep is [journal.FindStep], with an error for people.
func findStep(j journal.StepLister, id journal.StepID) (journal.Step, error) {
	step, err := journal.FindStep(j, id)
	if errors.Is(err, journal.ErrNotFound) {
		err = fmt.Errorf("there is no step %d; `guardfs log` lists them", id)
	}
	return step, err
}

// FindSession is [journal.Store.Session], with an error for people.
func FindSession(j Reader, id string) (journal.Session, error) {
	session, err := j.Session(id)
	if errors.Is(err, journal.ErrNotFound) {
		err = fmt.Errorf("there is no session %q; `guardfs log` shows each step's session", id)
	}
	return session, err
}

// sessionSteps returns a session's steps, newest first.
func sessionSteps(j journal.StepLister, session journal.Session) (steps []journal.Step, err error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil || step.ID < session.FirstStep {
			return steps, err
		}
		if step.Kind != journal.KindHousekeeping && session.Holds(step) {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// findSteps takes a step that is no longer on record for a purged one.
func findSteps(j journal.StepLister, ids []journal.StepID) ([]journal.Step, error) {
	steps := make([]journal.Step, len(ids))
	for i, id := range ids {
		var err error
		if steps[i], err = journal.FindStep(j, id); errors.Is(err, journal.ErrNotFound) {
			steps[i] = journal.Step{ID: id, State: journal.StatePurged}
		} else if err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// lastEnd returns a time by which all the changes of the steps were done.
func lastEnd(steps []journal.Step) (last time.Time) {
	for _, step := range steps {
		end := step.End.Time()
		if step.Interrupted != nil {
			end = end.Add(time.Second) // that of its last change is when that began
		}
		if end.After(last) {
			last = end
		}
	}
	return last
}
