package restore

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"guardfs/journal"
	"guardfs/restore/internal/plan"
)

// ErrNothing means that no step is left to undo or redo.
var ErrNothing = errors.New("nothing to take back")

// A Selection says which steps to undo. With no field set, it is the newest that is not undone yet.
type Selection struct {
	Step    journal.StepID
	Since   string // a checkpoint, a step's number (itself included), an age such as "10m", or a local time
	Session string // an id, or "last"
}

// PlanUndo plans to reverse steps. The caller holds the journal's recovery lock.
func PlanUndo(j journal.Journal, selection Selection, options Options) (*Plan, error) {
	straddlers, err := straddling(j, selection.Since)
	if err != nil {
		return nil, err
	}
	r := &replayer{Journal: j}
	steps, err := selectSteps(r, selection)
	if errors.Is(err, ErrNothing) && len(straddlers) > 0 {
		err = fmt.Errorf("step %d began before that time and went on after it, and a step is undone whole: `guardfs undo %[1]d`", straddlers[0].ID)
	}
	if err != nil {
		return nil, err
	}
	kind := journal.KindUndo
	if len(steps) == 1 && steps[0].Kind == journal.KindUndo && selection.Step != 0 {
		kind = journal.KindRedo
	}
	p, err := planReversal(r, kind, steps, options)
	if err == nil {
		p.Straddling = straddlers
	}
	return p, err
}

// PlanRedo plans to reverse the newest undo that still stands.
func PlanRedo(j journal.Journal, options Options) (*Plan, error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil {
			return nil, err
		}
		if step.Kind == journal.KindUndo && !step.Undone {
			return planReversal(&replayer{Journal: j}, journal.KindRedo, []journal.Step{step}, options)
		}
	}
	return nil, fmt.Errorf("%w: no undo is left to redo; `guardfs log` lists the steps, and `guardfs undo STEP` reverses one", ErrNothing)
}

// StepError explains that a step does not exist.
func StepError(id journal.StepID, err error) error {
	if errors.Is(err, journal.ErrNotFound) {
		return fmt.Errorf("there is no step %d; `guardfs log` lists them", id)
	}
	return err
}

func selectSteps(j *replayer, selection Selection) ([]journal.Step, error) {
	switch {
	case selection.Step != 0:
		step, err := journal.FindStep(j, selection.Step)
		if err == nil && step.Undone {
			err = fmt.Errorf("%w: step %d is undone already; `guardfs redo` reverses the newest undo", ErrNothing, step.ID)
		}
		return []journal.Step{step}, StepError(selection.Step, err)
	case selection.Since != "":
		moment, err := resolvePoint(j, selection.Since)
		if err != nil {
			return nil, err
		}
		// Undos are among them: replaying all that happened is what leads back to the point.
		steps, err := stepsFrom(j, moment.Next)
		return orNothing(steps, err, "nothing has changed since that point")
	case selection.Session != "":
		session, err := FindSession(j, selection.Session)
		if err != nil {
			return nil, err
		}
		steps, err := SessionSteps(j, session)
		steps = slices.DeleteFunc(steps, func(step journal.Step) bool { return !PartOfSessionUndo(step) })
		return orNothing(steps, err, "session "+session.ID+" has no step that is not undone")
	}
	return newestUndoable(j)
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

// PartOfSessionUndo reports whether undoing a step's session reverses the step.
func PartOfSessionUndo(step journal.Step) bool {
	return !step.Undone && step.Kind != journal.KindUndo && step.Kind != journal.KindRedo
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

func orNothing(steps []journal.Step, err error, why string) ([]journal.Step, error) {
	if err == nil && len(steps) == 0 {
		err = fmt.Errorf("%w: %s; `guardfs log` lists the steps", ErrNothing, why)
	}
	return steps, err
}

func newestUndoable(j *replayer) ([]journal.Step, error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil {
			return nil, err
		}
		if step.Undone || step.Kind == journal.KindHousekeeping || step.Kind == journal.KindUndo && !step.Unfinished {
			continue
		}
		if step.Kind == journal.KindUndo {
			return findSteps(j, step.Reverses)
		}
		summary, err := j.summary(step)
		if err != nil {
			return nil, err
		}
		moot, err := isMoot(j, step)
		if err != nil {
			return nil, err
		}
		if !moot && (Reversible(summary) || step.State == journal.StatePurged && step.Summary == nil) {
			return []journal.Step{step}, nil
		}
	}
	return nil, fmt.Errorf("%w: no step is left to undo; `guardfs log --deleted` lists the deleted files that are kept", ErrNothing)
}

// isMoot reports whether a step is a redo of steps that have all been undone again by number.
func isMoot(j journal.Journal, step journal.Step) (bool, error) {
	if step.Kind != journal.KindRedo || step.Unfinished {
		return false, nil
	}
	undos, err := findSteps(j, step.Reverses)
	if err != nil {
		return false, err
	}
	for _, undo := range undos {
		redone, err := findSteps(j, undo.Reverses)
		if err != nil || undo.Unfinished || slices.ContainsFunc(redone, func(step journal.Step) bool { return !step.Undone }) {
			return false, err
		}
	}
	return true, nil
}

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

func planReversal(j *replayer, kind journal.Kind, steps []journal.Step, options Options) (*Plan, error) {
	intent := journal.Intent{Kind: kind, Command: options.Command}
	for _, step := range steps {
		if step.State == journal.StatePurged {
			return nil, fmt.Errorf("step %d is PURGED: what it kept is gone, so nothing was changed; a later step can still be undone by its number", step.ID)
		}
		intent.Reverses = append(intent.Reverses, step.ID)
	}
	// Reversing a half-done recovery along with its steps leads to the same tree as finishing it.
	replayed := steps
	unfinished, err := findUnfinished(j, intent)
	if err != nil {
		return nil, err
	}
	if unfinished != nil {
		intent.Resume, replayed = unfinished.ID, append(slices.Clone(steps), *unfinished)
	}
	tree, err := j.takeTree(replayed)
	if err != nil {
		return nil, err
	}
	regenerable := tree.Discarded()
	p, err := newPlan(tree, plan.Options{Journal: j.Journal, Root: j.Root(), Until: lastEnd(replayed)}, options)
	if err != nil {
		return nil, err
	}
	p.Steps, p.Regenerable, p.intent = steps, regenerable, intent
	p.takenBack = func(Result) ([]journal.StepID, error) { return intent.Reverses, nil }
	return p, nil
}

func findUnfinished(j journal.Journal, intent journal.Intent) (*journal.Step, error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil || step.ID <= slices.Max(intent.Reverses) {
			return nil, err
		}
		if step.Unfinished && !step.Undone && step.Kind == intent.Kind && slices.Equal(step.Reverses, intent.Reverses) {
			return &step, nil
		}
	}
	return nil, nil
}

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
