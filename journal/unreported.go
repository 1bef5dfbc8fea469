package journal

import (
	"errors"
	"slices"
	"strings"
	"time"

	"guardfs/internal/disk"
)

// No hook follows a call that the person declines, an edit that fails in some agents, or a command of a skill.
// Left open, its holds would take whatever happens to their files next for its doing.

// KindOutside is a step whose holds met a change that was not its call's.
const KindOutside Kind = "outside"

// An Ending says that an agent has no more to report of some calls.
type Ending struct {
	Conversation, Subagent string
	// Within is the id of one call, which stands for those inside it too. Without it, the turn is over.
	Within string
	// LatestCommand is when the newest process started that may still be at work for the conversation.
	LatestCommand disk.Time
}

// Covers reports whether a call, by its key and subagent, is among those that have ended.
func (e Ending) Covers(key, subagent string) bool {
	id, ours := strings.CutPrefix(key, e.Conversation+"\x00")
	if e.Within != "" {
		return ours && strings.HasPrefix(id+":", e.Within+":")
	}
	return ours && subagent == e.Subagent
}

// EndCalls implements [Holder].
func (s *Store) EndCalls(ending Ending) error {
	var unmade, removals []StepID
	err := s.settleEach(func(hold openHold) (callState, bool) {
		switch {
		case !ending.Covers(hold.Call, hold.Subagent):
			return undecided, false
		case hold.Instant:
			unmade = append(unmade, hold.Step)
		case hold.Lingers || ending.LatestCommand.Time().After(hold.Start.Time()):
			return undecided, true
		case hold.Removes:
			removals = append(removals, hold.Step)
		}
		return abandoned, true
	})
	unmade = append(unmade, slices.DeleteFunc(removals, s.leftNameEmpty)...)
	for _, step := range unmade {
		err = errors.Join(err, s.disown(step))
	}
	return err
}

// allInPlace reports whether each file that a step holds still has its name.
func (s *Store) allInPlace(id StepID) bool {
	return s.eachChange(id, func(hold *Change) error {
		if hold.Before == nil {
			return nil
		}
		if now, err := disk.StatPath(s.root, hold.Path); err != nil || now.ID != hold.Before.ID {
			return ErrNotFound
		}
		return nil
	}) == nil
}

// leftNameEmpty reports whether a settled step may have removed something and put nothing in its place.
func (s *Store) leftNameEmpty(id StepID) bool {
	unfilled := 0 // what replaces a held file is a creation that is not itself a hold
	err := s.eachChange(id, func(change *Change) error {
		if change.Op == OpDelete || change.Op == OpDiscard {
			unfilled++
		} else if change.Op == OpCreate && !change.Held {
			unfilled--
		}
		return nil
	})
	return err != nil || unfilled > 0
}

// reportTime is more than lies between an edit and the end of the hook that reports it.
const reportTime = time.Minute

// disownOverdue is for the time before an agent says that its turn is over, which it may never do.
func (s *Store) disownOverdue(id StepID) error {
	overdue := false
	err := s.eachChange(id, func(change *Change) error {
		overdue = overdue || change.After != nil && time.Since(change.After.Mtime.Time()) > reportTime
		return nil
	})
	if err != nil || !overdue {
		return err
	}
	return s.disown(id)
}

// disown takes a step from the call that never ran. Its copies stay, since they may be the only ones.
func (s *Store) disown(id StepID) error {
	return ignoreNotFound(s.update(id, func(step *Step) {
		if step.Kind == KindCommand {
			step.Kind, step.Command = KindOutside, "(changed by someone else, after a call that did not run: "+step.Command+")"
			step.Session, step.Agent, step.Conversation = "", "", ""
		}
	}))
}
