package restore

import (
	"errors"
	"fmt"
	"slices"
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
func (s Selection) span(j journal.Journal) (span, error) {
	switch {
	case s.Step != 0:
		step, err := journal.FindStep(j, s.Step)
		return span{steps: []journal.Step{step}}, StepError(s.Step, err)
	case s.Since != "":
		moment, err := resolvePoint(j, s.Since)
		if err != nil {
			return span{}, err
		}
		return spanSince(j, moment)
	case s.Session != "":
		session, err := FindSession(j, s.Session)
		if err != nil {
			return span{}, err
		}
		steps, err := SessionSteps(j, session)
		return span{steps: steps}, err
	}
	step, err := NewestListed(j)
	return span{steps: []journal.Step{step}}, err
}

// StepError explains that a step does not exist.
func StepError(id journal.StepID, err error) error {
	if errors.Is(err, journal.ErrNotFound) {
		return fmt.Errorf("there is no step %d; `guardfs log` lists them", id)
	}
	return err
}

// FindSession is [journal.Journal.Session], with an error for people.
func FindSession(j journal.Journal, id string) (journal.Session, error) {
	session, err := j.Session(id)
	if errors.Is(err, journal.ErrNotFound) {
		err = fmt.Errorf("there is no session %q; `guardfs log` shows each step's session", id)
	}
	return session, err
}

// SessionSteps returns a session's steps, newest first.
func SessionSteps(j journal.Journal, session journal.Session) ([]journal.Step, error) {
	steps, err := stepsFrom(j, session.FirstStep)
	return slices.DeleteFunc(steps, func(step journal.Step) bool { return !session.Holds(step) }), err
}

func stepsFrom(j journal.Journal, first journal.StepID) (steps []journal.Step, err error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil || step.ID < first {
			return steps, err
		}
		if step.Kind != journal.KindHousekeeping {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// findSteps takes a step that is no longer on record for a purged one.
func findSteps(j journal.Journal, ids []journal.StepID) ([]journal.Step, error) {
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
