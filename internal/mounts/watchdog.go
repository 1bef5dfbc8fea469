package mounts

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"guardfs/internal/text"
)

// Watchdog answers in a verb's place when that waits for a daemon in vain. Any call on any path may
// wait for ever if it leads into such a mount, so no verb sets time limits of its own.
var Watchdog watchdog

type watchdog struct {
	mu    sync.Mutex
	paths []string
	react func(error) // nil while it is paused
}

// Mind adds a path that the verb is about to use. The first few are those that find the workspace.
func (w *watchdog) Mind(path string) {
	const most = 16
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.paths) < most && !slices.Contains(w.paths, path) {
		w.paths = append(w.paths, path)
	}
}

// OnFrozen has react called from now on, in place of ending the program. It runs beside the verb, which is stuck.
func (w *watchdog) OnFrozen(react func(error)) (restore func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.react
	w.react = react
	return func() { w.OnFrozen(before) }
}

// Pause has nothing react.
func (w *watchdog) Pause() (resume func()) { return w.OnFrozen(nil) }

// OnlyWarn is for the time that a guarded command runs, which goes on unharmed once the daemon does.
func (w *watchdog) OnlyWarn(notify func(string)) (restore func()) {
	var once sync.Once
	return w.OnFrozen(func(err error) { once.Do(func() { notify(err.Error()) }) })
}

func (w *watchdog) now() (paths []string, react func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.paths, w.react
}

// Start begins to watch, with react as the first reaction.
func (w *watchdog) Start(react func(error)) {
	w.OnFrozen(react)
	go w.watch()
}

func (w *watchdog) watch() {
	const interval = 1500 * time.Millisecond
	for {
		time.Sleep(interval)
		paths, react := w.now()
		if react == nil {
			continue
		}
		answers, err := checkAnswers(paths)
		for frozen := (*FrozenError)(nil); errors.As(err, &frozen); {
			if _, react = w.now(); react != nil {
				react(fmt.Errorf("the daemon for %s does not answer, and whatever uses that folder waits; %s", text.Quote(frozen.Workspace), frozen.Remedy()))
			}
			select {
			case <-answers:
				err = nil
			case <-time.After(interval):
			}
		}
	}
}

// A FrozenError means that a mount's daemon does not answer, so that all who touch the workspace wait.
type FrozenError struct {
	Workspace string
	PID       int // 0 if the daemon cannot be found
	Stopped   bool
}

func (e *FrozenError) Error() string { return "the daemon for " + e.Workspace + " does not answer" }

// Remedy says what a person can do about it.
func (e *FrozenError) Remedy() string {
	switch workspace := text.Quote(e.Workspace); {
	case e.Stopped:
		return fmt.Sprintf("the daemon was stopped; let it go on: kill -CONT %d", e.PID)
	case e.PID != 0:
		return fmt.Sprintf("if the disk is only busy, wait; else this loses nothing that is kept: kill -KILL %d; guardfs unmount %s", e.PID, workspace)
	default:
		return "if the disk is only busy, wait; else detach it: fusermount3 -uz " + workspace
	}
}
