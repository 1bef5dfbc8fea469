package locate

import (
	"strings"

	"guardfs/journal"
	"guardfs/journal/disk"
)

// A trail is a file in the workspace whose start is the bytes of an earlier version, as one change left it.
type trail struct {
	path string
	seq  uint64
	left *journal.Outcome // nil if a crash took it
	// appended is the append that left it so, if one did.
	appended *journal.Change
}

func trailOf(to *journal.Return) trail {
	return trail{path: to.Path, seq: to.Seq, left: &journal.Outcome{Stat: to.Stat}}
}

func (t trail) leadsTo(found *disk.Stat) bool { return t.left != nil && t.left.SameContent(found) }

// follow goes through the later changes to the file's next version, or to the file itself if nothing has
// replaced its bytes. It reports broken if the file is at some point not as it was left, by unbroken's
// judgement. It passes on each new link, through which the file may have changed.
func follow(j journal.Journal, t trail, unbroken func(trail, *disk.Stat) bool, broken string, linked func(trail)) (Source, string) {
	for {
		next, err := nextChange(j, t.path, t.seq)
		if err != nil {
			return Source{}, err.Error()
		}
		if next == nil {
			if stat, err := disk.StatPath(j.Root(), t.path); err != nil || !unbroken(t, &stat) {
				return Source{}, broken
			}
			return Source{Path: t.path}, ""
		}
		t.seq = next.Seq
		switch onward, moved := movedBy(next, t.path); {
		case moved:
			t.path = onward
		case next.Op == journal.OpLink && next.From == t.path:
			linked(trail{next.Path, t.seq, t.left, t.appended})
		case next.Path != t.path || next.Before == nil:
		case !unbroken(t, &next.Before.Stat):
			return Source{}, broken
		case next.Content == journal.Kept:
			return Source{Version: next}, ""
		case next.Content == journal.Returned:
			t = trailOf(next.Return)
		case next.Op == journal.OpHold:
		case next.Op == journal.OpAppend || next.Op == journal.OpSetAttrs:
			if t.left, t.appended = next.After, nil; next.Op == journal.OpAppend {
				t.appended = next
			}
		default:
			return Source{}, "its later version, which held these bytes too, is gone"
		}
	}
}

// followLinks is follow, which tries each new link in turn if the first trail breaks.
func followLinks(j journal.Journal, first trail, unbroken func(trail, *disk.Stat) bool, broken string) (from Source, problem string) {
	for trails := []trail{first}; len(trails) > 0; trails = trails[1:] {
		if from, problem = follow(j, trails[0], unbroken, broken, func(link trail) { trails = append(trails, link) }); problem == "" {
			break
		}
	}
	return from, problem
}

// mayLeadTo also allows for an append whose outcome lags behind its file: it is still going on, or a crash cut it short.
func (t trail) mayLeadTo(j journal.Journal, found *disk.Stat) bool {
	if t.leadsTo(found) || t.appended == nil {
		return t.leadsTo(found)
	}
	step, err := journal.FindStep(j, t.appended.Step)
	until := step.End
	if step.Interrupted != nil {
		until = *step.Interrupted
	}
	return err == nil && !found.Mtime.Time().After(until.Time().Add(ClockSlack)) && found.ID.Is(t.appended.Before.ID) && found.Size > t.appended.Before.Size
}

// nextChange returns the first change after seq to path or to a folder above it.
func nextChange(j journal.Journal, path string, seq uint64) (next *journal.Change, err error) {
	for ; path != ""; path, _ = disk.Split(path) {
		changes, err := j.History(journal.HistoryQuery{Path: path, After: seq, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(changes) > 0 && (next == nil || changes[0].Seq < next.Seq) {
			next = &changes[0]
		}
	}
	return next, nil
}

// movedBy returns where a change to path, or to a folder above it, took what was there.
func movedBy(change *journal.Change, path string) (onward string, moved bool) {
	switch moves := change.Op == journal.OpRename || change.Op == journal.OpExchange; {
	case moves && disk.Within(path, change.From):
		return change.Path + strings.TrimPrefix(path, change.From), true
	case change.Op == journal.OpExchange:
		return change.From + strings.TrimPrefix(path, change.Path), true
	}
	return path, false
}
