// Package timeline lets a person browse steps on a terminal, and take one back.
//
// The model takes keys and gives a frame, and touches neither terminal nor journal. Whatever it lacks it
// asks of a [History], one short call at a time and in the background, so keys never wait for the disk.
package timeline

import (
	"time"

	"guardfs/journal"
	"guardfs/restore/patch"
)

// A History answers the timeline. All of its text must be safe to print. Calls never overlap.
type History interface {
	// Steps returns some of the steps below before, newest first, and the bound for the next call, or 0 at the end.
	Steps(before journal.StepID) (steps []Step, next journal.StepID, err error)
	// Paths returns the paths of the first few of these steps, and of at least one. A step's are one to a line.
	Paths(steps []journal.StepID) ([]string, error)
	// Files returns a step's files, and remarks on what is not among them.
	Files(step journal.StepID) ([]File, []string, error)
	// Preview plans a recovery and changes nothing.
	Preview(Request) (*Preview, error)
}

// A Step is an entry of the list.
type Step struct {
	ID      journal.StepID
	Time    time.Time
	Command string
	State   journal.State
	// Summary says what it did, and Destructive whether that lost anything.
	Summary     string
	Destructive bool
	// Paths are some of its paths, one to a line. Partial means that it has others.
	Paths   string
	Partial bool
}

// A File is what a step did to one path.
type File struct {
	Effect journal.Effect
	// Name is how it is listed, and Paths what a search looks through.
	Name, Paths string
	// Path is what to restore.
	Path string
	// Diff reads it. It counts as a call of the History.
	Diff func() ([]patch.Line, error)
}

// A Request is to undo a step, or to restore what it took: one file, or all.
type Request struct {
	Step  journal.StepID
	Undo  bool
	File  *File
	Force bool
}

// A Preview is a recovery that waits for the person's word.
type Preview struct {
	Lines []patch.Line
	// Forceable means that forcing would resolve some of its conflicts.
	Forceable bool
	// Apply is nil if there is nothing to do, or the plan refuses. It counts as a call of the History. It
	// returns what it did, or else a new preview if the workspace has changed so that this one no longer holds.
	Apply func() (did string, instead *Preview, err error)
}
