package restore

import (
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/plan"
	"guardfs/restore/internal/rewind"
)

// replayRemoval plays a step backwards, and on through what its command had deleted from a folder in the steps
// that it continues. A checkpoint in the middle of an `rm -rf` makes two steps of it, and must not halve its restore.
func (f *finder) replayRemoval(step journal.Step, folder string) (*replay, error) {
	r := removal{folder: folder, deletes: map[uint64]bool{}, deletedLater: map[string]bool{}, refilled: map[string]bool{}}
	steps := []journal.Step{step}
	if step.Continues != 0 {
		if err := r.add(f, step.ID); err != nil {
			return nil, err
		}
	}
	for at := step; len(r.deletes) > 0 && at.Continues != 0 && at.Continues < at.ID; {
		earlier, err := findSteps(f, []journal.StepID{at.Continues})
		if err != nil {
			return nil, err
		}
		if at = earlier[0]; at.State == journal.StatePurged {
			f.shortfalls = append(f.shortfalls, plan.Lasting(folder, "the same command began as step %d, which is PURGED; anything that it deleted here by then is gone", at.ID))
			break
		}
		before := len(r.deletes)
		if err := r.add(f, at.ID); err != nil {
			return nil, err
		}
		if len(r.deletes) > before {
			steps = append(steps, at)
		}
	}
	if len(steps) == 1 {
		return f.replay(step)
	}
	tree, err := rewind.Steps(f.ctx, rewind.Only(f, func(change *journal.Change) bool { return change.Step == step.ID || r.deletes[change.Seq] }), steps)
	if err != nil {
		return nil, err
	}
	return &replay{step, tree, tree.Net()}, nil
}

// A removal gathers the deletes in a folder that were the last to happen to their paths.
type removal struct {
	folder  string
	deletes map[uint64]bool
	// deletedLater are the paths that a later delete speaks for, and refilled those that were made or moved later, with all below them.
	deletedLater, refilled map[string]bool
}

// add takes in a step that is older than all before it.
func (r removal) add(j journal.ChangeLister, step journal.StepID) error {
	for change, err := range journal.AllChanges(j, step) {
		switch {
		case err != nil:
			return err
		case change.Op == journal.OpSetAttrs || change.Op >= journal.OpRebuild:
		case change.Op != journal.OpDelete:
			r.refilled[change.Path], r.refilled[change.From] = true, true
		case disk.Within(change.Path, r.folder) && !change.Scratch() && !r.isOvertaken(change.Path):
			r.deletes[change.Seq], r.deletedLater[change.Path] = true, true
		}
	}
	return nil
}

func (r removal) isOvertaken(path string) bool {
	for at := path; at != ""; at, _ = disk.Split(at) {
		if r.refilled[at] {
			return true
		}
	}
	return r.deletedLater[path]
}
