// Package journal is the one place where content is kept, recovered and expired.
//
// A [Store] pairs records with versions. Every change to the workspace takes the same
// path through it: keep what will be lost, write the record, act. So nothing is destroyed
// before it is kept. docs/architecture.md gives the format and the write ordering.
package journal

import (
	"cmp"
	"context"
	"iter"
	"math"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/rulings"
	"guardfs/journal/survey"
	"guardfs/journal/versions"
)

// A Store has each of these roles when the workspace is not mounted, and the mount's client when it is.

// Records are the steps and their changes.
type Records interface {
	// Steps returns up to limit steps numbered below before, newest first.
	Steps(before StepID, limit int) ([]Step, error)
	// Changes returns up to limit of a step's changes numbered below before, newest first.
	Changes(step StepID, before uint64, limit int) ([]Change, error)
	// History returns the changes to one path or folder.
	History(HistoryQuery) ([]Change, error)
}

// A Reader has all that it takes to show the history, or to plan a recovery.
type Reader interface {
	Records
	// OpenVersion opens the regular file that a change kept. The caller closes it.
	OpenVersion(*Change) (*versions.Version, error)
	// Readable says of each version whether it can be opened, and is long enough.
	Readable([]Wanted) ([]bool, error)
	// Similar returns the paths with versions that most resemble path.
	Similar(path string) ([]string, error)
	// Kept returns the entries of one folder, deleted or not, that have something to restore: their paths,
	// in order, folders with a final slash. Past the limit only the last follows, to show what all start with.
	Kept(KeptQuery) ([]string, error)
	// Session returns the session with this id, which may be an agent's own, or the newest for "last".
	Session(id string) (Session, error)
	Checkpoints() ([]Checkpoint, error)
	// Summarize stores a step's summary, unless the step has moved past this revision.
	Summarize(step StepID, revision uint64, summary Summary) error
	// Root is the descriptor of the workspace folder, and FindAlike is [survey.FindAlike] there.
	Root() int
	FindAlike([]disk.Stat) ([]survey.Found, error)
}

// A Recoverer carries out a restore, an undo or a redo, as a step.
type Recoverer interface {
	Reader
	// LockRecovery waits for other restores and undos, and shuts them out until Close.
	LockRecovery() error
	// Begin starts the step of a recovery. What is done through the editor belongs to it.
	Begin(Intent) (StepID, Editor, error)
	// Finish ends that step, and marks the given steps as taken back by it.
	Finish(step StepID, takenBack []StepID) error
}

// Sessions ties agents' conversations to sessions.
type Sessions interface {
	// OpenAgentSession notes that a hook has been called, and returns its conversation's session.
	// With no policy in the request, a conversation that has none is [ErrNotFound].
	OpenAgentSession(SessionRequest) (Session, error)
	// LastHookTimes says when each agent's hook was last called, and ForgetHookTime starts one's record afresh.
	LastHookTimes() (map[string]disk.Time, error)
	ForgetHookTime(agent string) error
}

// A Holder keeps files ahead of a command that no mount may see.
type Holder interface {
	// Survey lists what targets hold, each folder after its entries.
	Survey(context.Context, survey.Request) ([]survey.Entry, error)
	// Remove deletes surveyed entries, so that undo brings them back. It returns their step, also if it stops half way.
	Remove(ctx context.Context, command string, entries []survey.Entry) (StepID, error)
	// Hold keeps all of some targets, or fails. It returns their step, or 0 if none exists.
	Hold(context.Context, HoldRequest) (StepID, error)
	// ResolveHolds turns the holds whose paths have changed into changes. A reader of steps calls it first.
	ResolveHolds() error
	// Conclude returns the steps of the call with this key. If it has ended, what was held in vain is dropped.
	Conclude(call string, ended bool) ([]StepID, error)
	// EndCalls resolves for good the holds of calls that will not be concluded.
	EndCalls(Ending) error
}

// Upkeep says what is kept, and for how long. Work that is cancelled first finishes what it has begun to destroy.
type Upkeep interface {
	Usage() (Usage, error)
	SetCheckpoint(name string) (Checkpoint, error)
	DeleteCheckpoint(name string) error
	// Expire destroys the steps that are past the retention limits.
	Expire(context.Context, ExpireRequest) (Reclaimed, error)
	// Purge destroys versions, whatever their age.
	Purge(context.Context, PurgeRequest) (Reclaimed, error)
	// Check compares records and versions, both ways.
	Check(ctx context.Context, repair bool) (CheckReport, error)
	// Progress may be called while one of those three runs.
	Progress() (Progress, error)
}

// A Journal is what opening a workspace's history gives. Pass on only the role that is needed.
type Journal interface {
	Recoverer
	Sessions
	rulings.Log
	Holder
	Upkeep
	// WatchDamage returns what tells of the damage that any read has met. Whoever went on without that read's answer may have a wrong one.
	WatchDamage() (met func() error)
	Close() error
}

// An Editor changes the workspace so that each change is kept and journaled.
// The functions that it takes do the work itself.
type Editor interface {
	Create(at disk.Place, fileType uint32, create func() error) error
	Link(from, at disk.Place) error
	// PrepareCopies is the fast way to bring many small files back. If it or its copier fails, Create may not.
	PrepareCopies([]RestoreTarget) (Copier, error)
	// MoveBack moves the version of a [Change.Returnable] change to a free place. If it fails, a copy may not.
	MoveBack(deleted *Change, at disk.Place) error
	Remove(at disk.Place, isDir bool) error
	Rename(from, to disk.Place, flags uint) error
	Overwrite(at disk.Place, write func() error) error
	SetAttrs(at disk.Place, xattrs bool, set func() error) error
}

// A Copier makes the file that was prepared for a place, whole or not at all.
type Copier func(at disk.Place) error

// An Intent describes a recovery that is about to start.
type Intent struct {
	Kind     Kind
	Command  string
	Reverses []StepID
	Cut      *Cut
	// Caches are the regenerable trees that it works in, sorted. Their evidence may go before they do.
	Caches []string
	Resume StepID // an unfinished recovery to carry on, in place of a new step
}

// ErrNotFound means that no step, session, checkpoint or version has that name.
var ErrNotFound = schema.ErrNotFound

// Newest is above every step's number.
const Newest StepID = math.MaxUint64

// A StepLister is the part of [Records] that lists steps.
type StepLister interface {
	Steps(before StepID, limit int) ([]Step, error)
}

// FindStep returns one step.
func FindStep(j StepLister, id StepID) (Step, error) {
	steps, err := j.Steps(min(id, Newest-1)+1, 1)
	if err != nil {
		return Step{}, err
	}
	if len(steps) == 0 || steps[0].ID != id {
		return Step{}, ErrNotFound
	}
	return steps[0], nil
}

// AllSteps yields the steps, newest first, a page at a time.
func AllSteps(j StepLister) iter.Seq2[Step, error] {
	return pages(64, 64, uint64(Newest), func(step Step) uint64 { return uint64(step.ID) },
		func(before uint64, limit int) ([]Step, error) { return j.Steps(StepID(before), limit) })
}

// AllChanges yields a step's changes, newest first, a page at a time.
func AllChanges(j Records, step StepID) iter.Seq2[Change, error] {
	return pages(1024, 1024, math.MaxUint64, seqOf,
		func(before uint64, limit int) ([]Change, error) { return j.Changes(step, before, limit) })
}

// AllHistory yields all that the query selects, newest first, a page at a time.
// Its Limit, if set, is how many the caller expects to want.
func AllHistory(j Records, query HistoryQuery) iter.Seq2[Change, error] {
	size, most := 64, 1024
	if query.Below || query.Pattern != "" {
		size, most = 8192, 1<<16 // each page scans the folder's whole index
	}
	return pages(min(cmp.Or(query.Limit, size), size), most, query.Before, seqOf, func(before uint64, limit int) ([]Change, error) {
		query.Before, query.Limit = before, limit
		return j.History(query)
	})
}

func seqOf(change Change) uint64 { return change.Seq }

// pages fetches a page of the first size, and then ever larger ones, up to most.
func pages[T any](first, most int, start uint64, number func(T) uint64, fetch func(before uint64, limit int) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for before, size := start, first; ; size = min(8*size, most) {
			page, err := fetch(before, size)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
				before = number(item)
			}
			if len(page) < size {
				return
			}
		}
	}
}

// AllRulings yields the rulings, newest first, a page at a time.
func AllRulings(trail rulings.Log) iter.Seq2[rulings.Ruling, error] {
	return pages(256, 256, math.MaxUint64, func(ruling rulings.Ruling) uint64 { return ruling.ID }, trail.Rulings)
}
