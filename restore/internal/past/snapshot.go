// Package past shows the workspace as it was at a moment, without copying anything.
//
// The changes since then, played backwards, say where each path's file is now:
// in the quarantine, or still in the workspace. Whatever no record accounts for
// shows in a change time later than the moment, and is absent.
package past

import (
	"time"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// A Moment is a point in the history.
type Moment struct {
	Time disk.Time
	// Next is the first step that began after it.
	Next journal.StepID
}

// A snapshot is the changes up to some number, played backwards, and a lookout for the later ones.
type snapshot struct {
	*rewind.Tree
	*lookout
	taken time.Time
	stop  func()
}

func takeSnapshot(store *journal.Store, moment Moment) (*snapshot, error) {
	s := &snapshot{lookout: newLookout(), taken: time.Now()}
	span := span{Journal: store, moment: moment}
	span.end, s.stop = store.Observe(s.note)
	steps, err := span.steps()
	if err == nil {
		s.Tree, err = rewind.Steps(rewind.Only(span, func(change *journal.Change) bool {
			return change.Step >= moment.Next || moment.Precedes(change.Time)
		}), steps)
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	locate.CheckGaps(store, s.Tree)
	return s, nil
}

// A span is a journal that has only the changes that are numbered below end.
type span struct {
	journal.Journal
	moment Moment
	end    uint64
}

func (s span) steps() (steps []journal.Step, err error) {
	for step, err := range journal.AllSteps(s.Journal) {
		if err != nil {
			return nil, err
		}
		if step.ID >= s.moment.Next || s.moment.Precedes(step.End) {
			steps = append(steps, step)
		}
	}
	return steps, nil
}

// Changes leaves out those that came while the snapshot was being taken.
func (s span) Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error) {
	return s.Journal.Changes(step, min(before, s.end), limit)
}

// Precedes reports whether t is later than the moment.
func (m Moment) Precedes(t disk.Time) bool { return t.Time().After(m.Time.Time()) }
