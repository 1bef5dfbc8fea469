package restore

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"guardfs/journal"
	"guardfs/restore/internal/plan"
)

// ErrNothing means that no step is left to undo or redo.
var ErrNothing = errors.New("nothing to take back")

// PlanUndo plans to reverse steps. The caller holds the journal's recovery lock.
func PlanUndo(j journal.Journal, selection Selection, options Options) (*Plan, error) {
	straddlers, err := straddling(j, selection.Since)
	if err != nil {
		return nil, err
	}
	r := &replayer{Journal: j}
	steps, err := stepsToUndo(r, selection)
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

func stepsToUndo(j *replayer, selection Selection) ([]journal.Step, error) {
	if selection == (Selection{}) {
		return newestUndoable(j)
	}
	steps, err := selection.steps(j)
	switch {
	case err != nil:
		return nil, err
	case selection.Step != 0:
		if steps[0].Undone {
			return nil, fmt.Errorf("%w: step %d is undone already; `guardfs redo` reverses the newest undo", ErrNothing, selection.Step)
		}
	case selection.Since != "":
		// Undos are among them: replaying all that happened is what leads back to the point.
		if len(steps) == 0 {
			return nil, fmt.Errorf("%w: nothing has changed since that point; `guardfs log` lists the steps", ErrNothing)
		}
	default:
		if steps = slices.DeleteFunc(steps, func(step journal.Step) bool { return !PartOfSessionUndo(step) }); len(steps) == 0 {
			session, err := FindSession(j, selection.Session)
			return nil, cmp.Or(err, fmt.Errorf("%w: session %s has no step that is not undone; `guardfs log` lists the steps", ErrNothing, session.ID))
		}
	}
	return steps, nil
}

// PartOfSessionUndo reports whether undoing a step's session reverses the step.
func PartOfSessionUndo(step journal.Step) bool {
	return !step.Undone && step.Kind != journal.KindUndo && step.Kind != journal.KindRedo
}

func newestUndoable(j *replayer) ([]journal.Step, error) {
	for step, err := range journal.AllSteps(j) {
		if err != nil {
			return nil, err
		}
		if step.Undone || step.Kind == journal.KindHousekeeping || step.Kind == journal.KindOutside || step.Kind == journal.KindUndo && !step.Unfinished {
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
	if err := alignDatabases(j.Journal, tree); err != nil {
		return nil, err
	}
	unkept := tree.SetAsideUnkept()
	p, err := newPlan(tree, plan.Options{Journal: j.Journal, Root: j.Root(), Until: lastEnd(replayed)}, options)
	if err != nil {
		return nil, err
	}
	p.Steps, p.intent = steps, intent
	p.noteUnkept(unkept)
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
