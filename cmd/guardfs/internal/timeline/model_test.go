package timeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"guardfs/journal"
	"guardfs/restore/patch"
)

// A longHistory has as many steps as its count, each with 10,000 files.
type longHistory struct {
	count                journal.StepID
	pages, files, undone int
}

func (h *longHistory) Steps(before journal.StepID) (steps []Step, next journal.StepID, err error) {
	h.pages++
	for next = min(before-1, h.count); next > 0; next-- {
		if steps = append(steps, Step{ID: next, Command: fmt.Sprintf("make 目標-%d.", next), Summary: "deleted 日本語/"}); len(steps) == 25_000 {
			break
		}
	}
	return steps, next, nil
}

func (h *longHistory) Paths(steps []journal.StepID) ([]string, error) {
	return make([]string, len(steps)), nil
}

func (h *longHistory) Files(journal.StepID) (files []File, remarks []string, err error) {
	h.files++
	for i := range 10_000 {
		name := fmt.Sprint("日本語/とても長い名前のフォルダ/", i)
		files = append(files, File{Effect: journal.Deleted, Name: name, Paths: name, Diff: func() ([]patch.Line, error) {
			return []patch.Line{{Kind: patch.Removed, Text: "-\t" + strings.Repeat(name, 9)}}, nil
		}})
	}
	return files, []string{"a remark that is longer than a narrow window"}, nil
}

func (h *longHistory) Preview(Request) (*Preview, error) {
	return &Preview{Apply: func() (string, *Preview, error) { h.undone++; return "undid it", nil, nil }}, nil
}

func open(history History) *model {
	m := newModel(history)
	m.width, m.height = 80, 24
	m.pressAndLoad()
	return m
}

// pressAndLoad presses keys, runs the jobs that follow, and returns the screen.
func (m *model) pressAndLoad(keys ...key) string {
	for _, k := range keys {
		m.press(k)
	}
	for next := m.nextJob(); next != nil; next = m.nextJob() {
		next()()
	}
	var screen strings.Builder
	for _, line := range m.frame(time.Now()) {
		for _, s := range line {
			screen.WriteString(s.text)
		}
		screen.WriteByte('\n')
	}
	return screen.String()
}

func TestALongHistoryIsReadOnlyAsNeeded(t *testing.T) {
	history := &longHistory{count: 100_000}
	m := open(history)
	if m.pressAndLoad("Down", "Down", "PgDn"); history.pages != 1 || history.files != 2 {
		t.Errorf("it read %d pages and the files of %d steps, want 1 and 2", history.pages, history.files)
	}
	if screen := m.pressAndLoad("/", "目", "標", "-", "7", "."); !strings.Contains(screen, "Steps 1/1 ") || m.step().ID != 7 {
		t.Errorf("a search did not find step 7:\n%s", screen)
	}
	if m.pressAndLoad("Esc", "Up"); m.step().ID != 8 {
		t.Errorf("the step above the match is %d", m.step().ID)
	}
	if screen := m.pressAndLoad("Enter", "End"); !strings.Contains(screen, "Files 10000/10000") || !strings.Contains(screen, "/9999") {
		t.Errorf("the last file is not in view:\n%s", screen)
	}
}

func TestEveryScreenFillsAnyWindowExactly(t *testing.T) {
	m := open(&longHistory{count: 30})
	for _, k := range []key{"Down", "/", "9", "Enter", "Enter", "Enter", "?", "Esc", "u", "y"} {
		m.width, m.height = 80, 24
		m.pressAndLoad(k)
		for _, m.width = range []int{0, 1, 19, 20, 21, 33, 63, 64, 80, 121, 300} {
			for _, m.height = range []int{0, 1, 4, 5, 6, 13, 14, 24, 70} {
				frame := m.frame(time.Now())
				if len(frame) != m.height {
					t.Fatalf("%dx%d has %d rows", m.width, m.height, len(frame))
				}
				for _, line := range frame {
					if line.width() != m.width {
						t.Fatalf("%dx%d has a row of %d cells: %v", m.width, m.height, line.width(), line)
					}
				}
			}
		}
	}
}

func TestNothingIsAppliedUnseen(t *testing.T) {
	history := &longHistory{count: 1}
	m := open(history)
	m.paste("uy")
	if m.pressAndLoad("u", "y"); history.undone != 0 {
		t.Fatal("a yes that was typed ahead of the preview applied it")
	}
	if m.pressAndLoad("y"); history.undone != 1 {
		t.Fatalf("a yes to the preview applied it %d times", history.undone)
	}
}
