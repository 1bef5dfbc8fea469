package restore

import (
	"errors"
	"fmt"
	"slices"

	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/plan"
	"guardfs/restore/internal/repository"
	"guardfs/restore/internal/rewind"
)

// What a plan does to a path.
const (
	Restored  = plan.Restore
	Removed   = plan.Remove
	MovedBack = plan.MoveBack
	Reset     = plan.Reset // its mode, owner, times or attributes
)

// A Conflict is a path that cannot be put back as it was without a person's say.
type Conflict struct {
	Path, Reason string
	// Lasting means that forcing cannot bring it back either.
	Lasting bool
}

// Options are common to all recoveries.
type Options struct {
	// Force resolves conflicts in favour of the past. What it replaces is kept.
	Force bool
	// Command is the label of the recovery's own step.
	Command string
	Policy  *policy.Policy
}

// ErrProtected means that a recovery would change a path that the policy protects.
var ErrProtected = policy.ErrProtected

// A Plan is a recovery that has changed nothing yet.
type Plan struct {
	// Steps are those that it takes back, or takes versions from, newest first.
	Steps     []journal.Step
	Actions   []Item
	Conflicts []Conflict
	// Moves are those that took a restore's paths elsewhere, and that it does not reverse.
	Moves []*journal.Change
	// Regenerable are the trees that do not come back as they were.
	Regenerable []string
	// Progress, if set, hears from Apply how many of the plan's actions are done. Its calls do not overlap.
	Progress func(done, total int)

	work   *plan.Plan
	intent journal.Intent
	caches []string
	// shortfalls are what the plan does not put back, and that is no reason to leave the rest.
	shortfalls []Conflict
	merge      *repository.Merge
	takenBack  func(Result) ([]journal.StepID, error)
}

func newPlan(tree *rewind.Tree, where plan.Options, options Options) (*Plan, error) {
	return newMergingPlan(tree, &repository.Merge{}, where, options)
}

func newMergingPlan(tree *rewind.Tree, merge *repository.Merge, where plan.Options, options Options) (*Plan, error) {
	where.Force = options.Force
	caches := tree.Caches()
	work, err := plan.New(tree, where)
	if err != nil {
		return nil, err
	}
	p := &Plan{work: work, caches: caches, Actions: items(work.Actions), Conflicts: conflicts(work.Conflicts)}
	p.addMerge(merge)
	for _, action := range p.Actions {
		for _, path := range []string{action.Path, action.To} {
			if !where.Outside && path != "" && options.Policy.Protects(path) {
				return nil, fmt.Errorf("%q: %w; nothing was changed (take it out of `protect`, or use restore --to)", path, ErrProtected)
			}
		}
	}
	if err := refuseOpenDatabases(where, p.Actions); err != nil {
		return nil, err
	}
	if err := work.CheckWritable(); err != nil {
		return nil, fmt.Errorf("cannot write %w; nothing was changed (run this where that is writable, outside a sandbox say)", err)
	}
	return p, nil
}

func conflicts(found []plan.Conflict) []Conflict {
	converted := make([]Conflict, len(found))
	for i, conflict := range found {
		converted[i] = Conflict(conflict)
	}
	return converted
}

// Unresolved returns what applying the plan leaves other than it was. Apply may add to it.
func (p *Plan) Unresolved() []Conflict {
	return slices.DeleteFunc(slices.Concat(p.Conflicts, p.shortfalls), func(c Conflict) bool { return p.work.Force && !c.Lasting })
}

// Refuses reports whether the plan must not be applied. An undo is all or
// nothing unless forced; a restore does what it can.
func (p *Plan) Refuses() bool {
	return len(p.Conflicts) > 0 && !p.work.Force && p.intent.Kind != journal.KindRestore
}

// A Result is what came of applying a plan.
type Result struct {
	// Step is the recovery's own. It is 0 if the workspace was not changed.
	Step journal.StepID
	// Warnings are remarks on what is back.
	Warnings []Conflict
}

// Apply carries the plan out. If it fails half way, the result still names its step.
func (p *Plan) Apply() (result Result, err error) {
	j := p.work.Journal
	p.work.Progress = p.Progress
	switch {
	case p.Refuses():
		return result, errors.New("the plan has conflicts")
	case p.work.Outside:
		warnings, err := p.work.Apply(journal.Plain{})
		return Result{Warnings: conflicts(warnings)}, err
	case len(p.Actions) == 0 && p.intent.Kind == journal.KindRestore:
		return result, nil
	}
	p.intent.Caches = p.caches
	step, editor, err := j.Begin(p.intent)
	if err != nil {
		return result, err
	}
	warnings, err := p.work.Apply(editor)
	if err == nil {
		err = p.merge.Apply(editor)
	}
	for _, warning := range warnings {
		p.shortfalls = append(p.shortfalls, gap(warning.Path, "%s", warning.Reason))
	}
	if result = (Result{Step: step, Warnings: remarks(p.merge.Notes)}); err != nil {
		return result, err
	}
	takenBack, err := p.takenBack(result)
	if err != nil {
		return result, err
	}
	return result, j.Finish(step, takenBack)
}

// TakesBack reports whether the plan is to reverse its steps, and not only to take versions from them.
func (p *Plan) TakesBack() bool { return !p.work.Outside && p.intent.Kind != journal.KindRestore }
