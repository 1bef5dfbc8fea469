package restore

import (
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/past"
	"guardfs/restore/internal/plan"
	"guardfs/restore/internal/rewind"
)

// A span is some steps, newest first, of which those that ran across a point count only from there.
type span struct {
	steps []journal.Step
	cut   journal.Cut
	// straddling are the files that one run of writes changed on both sides of the point.
	straddling []Conflict
}

// spanSince returns all that was changed after a moment, by whichever step.
func spanSince(j Reader, moment past.Moment) (s span, err error) {
	steps, err := moment.LaterSteps(j)
	for _, step := range steps {
		switch {
		case step.Kind == journal.KindHousekeeping:
		case step.ID >= moment.Next:
			s.steps = append(s.steps, step)
		default:
			if err := s.addRunning(j, step, moment); err != nil {
				return s, err
			}
		}
	}
	return s, err
}

// addRunning adds what a step that had begun by the moment did after it.
func (s *span) addRunning(j Reader, step journal.Step, moment past.Moment) error {
	before, after := false, step.State == journal.StatePurged
	for change, err := range journal.AllChanges(j, step.ID) {
		if err != nil {
			return err
		}
		if change.Op == journal.OpHold {
			continue
		}
		if moment.Precedes(change.Time) {
			after = true
			continue
		}
		before = true
		writes := change.Op == journal.OpCreate || change.Op == journal.OpOverwrite || change.Op == journal.OpAppend
		if left := change.After; writes && left != nil && left.IsRegular() && moment.Precedes(left.Ctime) && change.Code != policy.AllowRegenerable {
			s.straddling = append(s.straddling, plan.Lasting(change.Path, "step %d wrote to it both before that point and after, and kept no version in between", step.ID))
		}
	}
	if after {
		s.steps = append(s.steps, step)
	}
	if after && before {
		s.cut.Time, s.cut.Steps = moment.Time, append(s.cut.Steps, step.ID)
	}
	return nil
}

// in returns the journal as the span sees it, and without what the steps in ends did after those times.
func (s span) in(j Reader, ends map[journal.StepID]disk.Time) Reader {
	if len(s.cut.Steps)+len(ends) == 0 {
		return j
	}
	return window{j, rewind.Only(j, func(change *journal.Change) bool {
		if end, isCut := ends[change.Step]; isCut && change.Time.Time().After(end.Time()) {
			return false
		}
		return change.Time.Time().After(s.cut.Time.Time()) || !slices.Contains(s.cut.Steps, change.Step)
	})}
}

type window struct {
	Reader
	kept journal.ChangeLister
}

func (w window) Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error) {
	return w.kept.Changes(step, before, limit)
}

// standingIn is [span.in] without what an undo outside the span has taken back of its steps already.
func (s span) standingIn(j *replayer) (*replayer, error) {
	ends, oldest := map[journal.StepID]disk.Time{}, slices.Min(s.ids())
	for undo, err := range journal.AllSteps(j) {
		if err != nil {
			return nil, err
		}
		if undo.ID <= oldest {
			break
		}
		if undo.Cut == nil || undo.Undone || undo.Unfinished || slices.Contains(s.ids(), undo.ID) {
			continue
		}
		for _, id := range undo.Cut.Steps {
			if end, known := ends[id]; !known || undo.Cut.Time.Time().Before(end.Time()) {
				ends[id] = undo.Cut.Time
			}
		}
	}
	if len(ends)+len(s.cut.Steps) == 0 {
		return j, nil
	}
	return &replayer{ctx: j.ctx, Reader: s.in(j.Reader, ends)}, nil
}

func (s span) ids() []journal.StepID {
	ids := make([]journal.StepID, len(s.steps))
	for i, step := range s.steps {
		ids[i] = step.ID
	}
	return ids
}

// whole returns the steps that the span has all of.
func (s span) whole() []journal.StepID {
	return slices.DeleteFunc(s.ids(), func(id journal.StepID) bool { return slices.Contains(s.cut.Steps, id) })
}
