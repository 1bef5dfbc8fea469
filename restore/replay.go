package restore

import (
	"context"

	"guardfs/journal"
	"guardfs/restore/internal/rewind"
)

// A replayer spares a recovery from playing one step backwards twice: to choose
// it, to plan, and to see what is left of it. It remembers the last step alone.
type replayer struct {
	Reader
	// ctx is that of the one call which the replayer serves.
	ctx  context.Context
	last *replay
}

// A replay is one revision of a step, played backwards.
type replay struct {
	step journal.Step
	tree *rewind.Tree
	net  []rewind.Difference
}

func (r *replayer) remembers(step journal.Step) bool {
	return r.last != nil && r.last.step.ID == step.ID && r.last.step.Revision == step.Revision
}

// replay returns what the caller must not change.
func (r *replayer) replay(step journal.Step) (*replay, error) {
	if !r.remembers(step) {
		r.last = nil
		tree, err := rewind.Steps(r.ctx, r, []journal.Step{step})
		if err != nil {
			return nil, err
		}
		r.last = &replay{step, tree, tree.Net()}
	}
	return r.last, nil
}

// takeTree returns a tree that is the caller's to change.
func (r *replayer) takeTree(steps []journal.Step) (*rewind.Tree, error) {
	known, last := len(steps) == 1 && r.remembers(steps[0]), r.last
	if r.last = nil; known {
		return last.tree, nil
	}
	return rewind.Steps(r.ctx, r, steps)
}

func (r *replayer) summary(step journal.Step) (journal.Summary, error) {
	if step.Summary != nil {
		return *step.Summary, nil
	}
	replayed, err := r.replay(step)
	if err != nil {
		return journal.Summary{}, err
	}
	summary := Summarize(items(replayed.net))
	if step.State != journal.StatePurged {
		_ = r.Summarize(step.ID, step.Revision, summary) // it is only a cache
	}
	return summary, nil
}
