package main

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

// showProgress keeps one line of standard error, if that is a terminal, up to date with what
// describe says. Nothing else may be written until stop, which clears the line, has been called.
func showProgress(describe func() string) (stop func()) {
	if !isCapableTerminal(os.Stderr) {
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

// withUpkeepProgress runs an expiry, a purge or a check, and polls whoever does the work.
func withUpkeepProgress[Request, Report any](w *workspace.Workspace, work func(Request) (Report, error), request Request) (Report, error) {
	defer showProgress(func() string {
		now, _ := w.Progress() // the work itself reports a failure
		if now.Stage == "" {
			return "working"
		}
		written := now.Stage
		if now.Steps > 0 {
			written += fmt.Sprintf(", step %s of %s", humanize.Comma(int64(now.Step)), humanize.Comma(int64(now.Steps)))
		}
		if now.Changes > 0 {
			written += ", " + text.Count(now.Changes, "change")
		}
		return written
	})()
	return work(request)
}

// A meteredJournal shows how many changes have been read through it, and then how far a recovery has come.
type meteredJournal struct {
	journal.Journal
	doing string
	stop  func()

	read, done, total atomic.Int64
}

// meter shows progress until the result's stop is called.
func meter(j journal.Journal, doing string) *meteredJournal {
	m := &meteredJournal{Journal: j, doing: doing}
	m.stop = showProgress(m.describe)
	return m
}

func (m *meteredJournal) describe() string {
	if done, total := m.done.Load(), m.total.Load(); total > 0 {
		return fmt.Sprintf("putting back, %s of %s, %d%%", humanize.Comma(done), text.Count(int(total), "path"), 100*done/total)
	}
	return m.doing + ", " + text.Count(int(m.read.Load()), "change") + " read"
}

func (m *meteredJournal) Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error) {
	changes, err := m.Journal.Changes(step, before, limit)
	m.read.Add(int64(len(changes)))
	return changes, err
}

// follow returns a recovery that is planned through m, and tells m how far it has been applied.
func (m *meteredJournal) follow(r recovery) recovery {
	plan := r.plan
	r.plan = func(_ journal.Journal, options restore.Options) (*restore.Plan, error) {
		p, err := plan(m, options)
		if err != nil {
			return nil, err
		}
		p.Progress = func(done, total int) {
			m.done.Store(int64(done))
			m.total.Store(int64(total))
		}
		return p, nil
	}
	return r
}
