package timeline

import (
	"strings"
	"time"

	"guardfs/journal"
)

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
