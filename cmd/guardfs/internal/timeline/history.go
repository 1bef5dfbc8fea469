// Package timeline lets a person browse steps on a terminal, and take one back.
//
// The model takes keys and gives a frame, and touches neither terminal nor journal. Whatever it lacks it
// asks of a [History], one short call at a time and in the background, so keys never wait for the disk.
package timeline

import (
	"strings"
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

// A job calls the History away from the model. What it returns is run where the model lives.
type job func() (finish func())

// breather comes before each call of a long series. Whoever waits for the journal looks more often than this.
const breather = 30 * time.Millisecond

// nextJob returns the most urgent thing that the screen lacks, or nil. Since
// nothing is queued, a step that the cursor only passes over is never loaded.
func (m *model) nextJob() job {
	d := m.dialog
	switch {
	case d != nil && d.applying:
		return m.apply(d)
	case d != nil && d.request != nil && d.preview == nil:
		return m.plan(d)
	case m.sought != 0 && m.older != 0:
		return m.loadSteps()
	case m.step() != nil && m.shown() == nil:
		return m.loadFiles(m.step().ID)
	case m.file() != nil && m.detail.diffOf != m.file():
		return m.detail.loadDiff(m.file())
	case m.query != "" && m.indexed < len(m.steps):
		return m.loadPaths()
	case m.older != 0 && (m.query != "" || m.toOldest || m.stepList.cursor+2*m.height >= len(m.steps)):
		return m.loadSteps()
	}
	return nil
}

func (m *model) searching() bool { return m.query != "" && (m.older != 0 || m.indexed < len(m.steps)) }

func (m *model) loadSteps() job {
	before, epoch := m.older, m.epoch
	return func() func() {
		if before != journal.Newest {
			time.Sleep(breather)
		}
		steps, next, err := m.history.Steps(before)
		return func() {
			if epoch != m.epoch {
				return
			}
			m.addSteps(steps)
			if m.older = next; err != nil {
				m.older, m.status = 0, err.Error()
			}
		}
	}
}

func (m *model) loadPaths() job {
	var places []int
	var ids []journal.StepID
	for at := m.indexed; at < len(m.steps); at++ {
		if m.steps[at].Partial {
			places, ids = append(places, at), append(ids, m.steps[at].ID)
		}
	}
	if len(ids) == 0 {
		m.indexed = len(m.steps)
		return m.nextJob()
	}
	epoch := m.epoch
	return func() func() {
		time.Sleep(breather)
		paths, err := m.history.Paths(ids)
		return func() {
			if epoch != m.epoch {
				return
			}
			for i, text := range paths {
				m.steps[places[i]].folded += "\n" + strings.ToLower(text)
				m.indexed = places[i] + 1
			}
			if err != nil {
				m.indexed, m.status = len(m.steps), err.Error()
			}
			m.stepList.replace(m.matches(0), !m.typing || m.stepList.cursor > 0)
		}
	}
}

func (m *model) loadFiles(step journal.StepID) job {
	return func() func() {
		files, remarks, err := m.history.Files(step)
		if err != nil {
			remarks = []string{err.Error()}
		}
		return func() {
			m.detail = &detail{step: step, files: files, remarks: remarks}
			m.detail.filter(m.query)
		}
	}
}

func (d *detail) loadDiff(file *File) job {
	return func() func() {
		lines, err := file.Diff()
		return func() {
			if d.diffOf, d.diff = file, (page{lines: lines}); err != nil {
				d.diff.lines = remark(err)
			}
		}
	}
}

func (m *model) plan(d *dialog) job {
	return func() func() {
		preview, err := m.history.Preview(*d.request)
		return func() { d.show(preview, err) }
	}
}

func (d *dialog) show(preview *Preview, err error) {
	if d.applying = false; err != nil {
		preview = &Preview{Lines: remark(err)}
	}
	d.preview, d.page = preview, page{lines: preview.Lines}
}

func (m *model) apply(d *dialog) job {
	return func() func() {
		did, instead, err := d.preview.Apply()
		return func() {
			switch {
			case err != nil:
				d.show(nil, err)
				m.reload() // it may have got half way
			case instead != nil:
				d.show(instead, nil)
				m.status = "Nothing was done, since files changed meanwhile. This is the plan now."
			default:
				m.dialog, m.status = nil, did
				m.reload()
			}
		}
	}
}
