package timeline

import (
	"slices"
	"strconv"
	"strings"

	"guardfs/journal"
	"guardfs/restore/patch"
)

// A pane is a part of the screen that can have the keys. They are in the order in which one leads to the next.
type pane int

const (
	stepsPane pane = iota
	filesPane
	diffPane
)

type model struct {
	history       History
	width, height int
	focus         pane
	done          bool
	// status stands in the top line until the next key.
	status string

	// steps are those loaded so far, and older the bound for the next ones, or 0 if there are none.
	steps []entry
	older journal.StepID
	// indexed is how many of them a search knows all the paths of.
	indexed int
	// epoch rises when the list starts afresh, which voids the answers that are on their way.
	epoch int
	// stepList holds the places of the steps that match. With toOldest, its cursor follows the loading.
	stepList list
	toOldest bool
	// sought is the step to select again once it is loaded, or 0.
	sought journal.StepID

	query  string
	typing bool

	// detail is of the selected step, once it is loaded.
	detail *detail
	dialog *dialog
}

// An entry is a step with its text in the form that a search compares.
type entry struct {
	Step
	folded string
}

type detail struct {
	step    journal.StepID
	files   []File
	remarks []string
	// list holds the places of the files that match, or of all if none does.
	list list
	// diff is of diffOf, which is the selected file once that is loaded.
	diff   page
	diffOf *File
}

// A dialog covers the panes: the help, or a recovery on its way from request to done.
type dialog struct {
	page
	request  *Request
	preview  *Preview
	applying bool
}

func newModel(history History) *model { return &model{history: history, older: journal.Newest} }

// reload keeps the person's place, since they may want more from the same step.
func (m *model) reload() {
	if step := m.step(); step != nil {
		m.sought = step.ID
	}
	m.steps, m.older, m.indexed, m.stepList, m.toOldest = nil, journal.Newest, 0, list{}, false
	m.epoch++
}

func (m *model) step() *entry {
	if at, ok := m.stepList.selected(); ok {
		return &m.steps[at]
	}
	return nil
}

// shown returns the selected step's detail, or nil while that is not loaded.
func (m *model) shown() *detail {
	if step := m.step(); step != nil && m.detail != nil && m.detail.step == step.ID {
		return m.detail
	}
	return nil
}

func (m *model) file() *File {
	if d := m.shown(); d != nil {
		if at, ok := d.list.selected(); ok {
			return &d.files[at]
		}
	}
	return nil
}

// restoresOneFile reports whether the person has picked a file, by moving to it or by searching for it.
func (m *model) restoresOneFile() bool {
	return m.file() != nil && (m.focus != stepsPane || len(m.detail.list.items) < len(m.detail.files))
}

func (m *model) addSteps(steps []Step) {
	from := len(m.steps)
	for _, step := range steps {
		if d := m.detail; d != nil && d.step == step.ID { // a search that found it by these must find it again
			step.Paths += d.paths()
		}
		m.steps = append(m.steps, entry{step, strings.ToLower(step.Command + "\n" + step.Paths)})
	}
	m.stepList.items = append(m.stepList.items, m.matches(from)...)
	if m.toOldest {
		m.stepList.move(len(m.steps))
	}
	if at := slices.IndexFunc(m.stepList.items, func(at int) bool { return m.steps[at].ID == m.sought }); at >= 0 {
		m.stepList.cursor = at
	}
	if len(steps) > 0 && steps[len(steps)-1].ID <= m.sought {
		m.sought = 0
	}
}

// matches returns the places of the steps that the query finds, from one on.
func (m *model) matches(from int) (found []int) {
	query := strings.ToLower(m.query)
	number, _ := strconv.ParseUint(query, 10, 64)
	for at := from; at < len(m.steps); at++ {
		if step := &m.steps[at]; uint64(step.ID) == number || strings.Contains(step.folded, query) {
			found = append(found, at)
		}
	}
	return found
}

// search selects the newest match. Ending a search keeps the selection, to show it among its neighbours.
func (m *model) search(query string) {
	m.query, m.toOldest, m.sought = query, false, 0
	m.stepList.replace(m.matches(0), query == "")
	if m.detail != nil {
		m.detail.filter(query)
	}
}

func (d *detail) paths() string {
	var paths strings.Builder
	for _, file := range d.files {
		paths.WriteString("\n" + file.Paths)
	}
	return paths.String()
}

func (d *detail) filter(query string) {
	var all, matching []int
	query = strings.ToLower(query)
	for at, file := range d.files {
		if all = append(all, at); strings.Contains(strings.ToLower(file.Paths), query) {
			matching = append(matching, at)
		}
	}
	if matching == nil {
		matching = all
	}
	d.list.replace(matching, query == "")
}

// A list is a cursor over some of a slice's places, which rise.
type list struct {
	items       []int
	cursor, top int
	// rows is how many were last on the screen.
	rows int
}

func (l *list) selected() (int, bool) {
	if len(l.items) == 0 {
		return 0, false
	}
	return l.items[l.cursor], true
}

func (l *list) move(by int) { l.cursor = max(min(l.cursor+by, len(l.items)-1), 0) }

func (l *list) replace(items []int, keepSelection bool) {
	was, _ := l.selected()
	if l.items, l.cursor = items, 0; keepSelection {
		at, _ := slices.BinarySearch(items, was)
		l.move(at)
	}
}

// window scrolls the cursor into view, and returns the items that fit.
func (l *list) window(rows int) []int {
	l.rows = max(rows, 1)
	l.top = max(min(l.top, l.cursor, len(l.items)-l.rows), l.cursor-l.rows+1, 0)
	return l.items[l.top:min(l.top+l.rows, len(l.items))]
}

// A page is text that wraps and scrolls.
type page struct {
	lines []patch.Line
	// wrapped are the lines as cut for width.
	wrapped          []patch.Line
	width, top, rows int
}

func remark(err error) []patch.Line { return []patch.Line{{Kind: patch.Remark, Text: err.Error()}} }

func (p *page) move(by int) { p.top = max(min(p.top+by, len(p.wrapped)-p.rows), 0) }

func (p *page) window(width, rows int) []patch.Line {
	if p.width != width {
		p.width, p.wrapped = width, nil
		for _, line := range p.lines {
			for _, piece := range wrap(line.Text, width, line.Kind == patch.Remark) {
				p.wrapped = append(p.wrapped, patch.Line{Kind: line.Kind, Text: piece})
			}
		}
	}
	p.rows = max(rows, 0)
	p.move(0)
	return p.wrapped[p.top:min(p.top+p.rows, len(p.wrapped))]
}
