package render

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

const (
	// Work that ends before progressDelay shows nothing.
	progressDelay    = 500 * time.Millisecond
	progressInterval = 100 * time.Millisecond
	eraseLine        = "\r\x1b[K"
)

// ShowProgress keeps one line of standard error, if that is a terminal, up to date with what
// describe says. Nothing else may be written until stop, which clears the line, has been called.
func ShowProgress(describe func() string) (stop func()) {
	if !IsCapableTerminal(os.Stderr) {
		return func() {}
	}
	began, stopping := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		drawn := false
		for wait := progressDelay; ; wait = progressInterval {
			select {
			case <-stopping:
				if drawn {
					fmt.Fprint(os.Stderr, eraseLine)
				}
				return
			case <-time.After(wait):
			}
			if inForeground(os.Stderr) {
				line := fmt.Sprintf("guardfs: %s (%d s)", text.Printable(describe()), time.Since(began)/time.Second)
				// A line that wrapped could not be rewritten.
				fmt.Fprint(os.Stderr, "\r"+text.CutTo(line, columnsOf(os.Stderr)-1)+"\x1b[K")
				drawn = true
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopping)
		drawing.Wait()
	})
}

// inForeground is false for a job that would draw over what the person is typing.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}

// ShowUpkeep is [ShowProgress] for an expiry, a purge or a check. It polls whoever does the work.
func ShowUpkeep(w *workspace.Workspace) (stop func()) {
	return ShowProgress(func() string {
		now, _ := w.Progress() // the work itself reports a failure
		if now.Stage == "" {
			return "working"
		}
		line := now.Stage
		if now.Steps > 0 {
			line += fmt.Sprintf(", step %s of %s", humanize.Comma(int64(now.Step)), humanize.Comma(int64(now.Steps)))
		}
		if now.Changes > 0 {
			line += ", " + text.Count(now.Changes, "change")
		}
		return line
	})
}

// A Meter is a journal that shows how many changes have been read through it, and then how far a recovery has come.
type Meter struct {
	restore.Journal
	doing string
	stop  func()

	read, done, total atomic.Int64
}

// StartMeter shows progress until the result's Stop is called.
func StartMeter(j restore.Journal, doing string) *Meter {
	m := &Meter{Journal: j, doing: doing}
	m.stop = ShowProgress(m.describe)
	return m
}

// Stop clears the line. It may be called again.
func (m *Meter) Stop() { m.stop() }

func (m *Meter) describe() string {
	if done, total := m.done.Load(), m.total.Load(); total > 0 {
		return fmt.Sprintf("putting back, %s of %s, %d%%", humanize.Comma(done), text.Count(int(total), "path"), 100*done/total)
	}
	return m.doing + ", " + text.Count(int(m.read.Load()), "change") + " read"
}

// Changes counts what it reads.
func (m *Meter) Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error) {
	changes, err := m.Journal.Changes(step, before, limit)
	m.read.Add(int64(len(changes)))
	return changes, err
}

// Applied takes note of how many of a recovery's paths are done.
func (m *Meter) Applied(done, total int) {
	m.done.Store(int64(done))
	m.total.Store(int64(total))
}
