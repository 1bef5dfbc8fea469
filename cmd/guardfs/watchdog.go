package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"guardfs/internal/service"
	"guardfs/internal/text"
)

// Any call on any path may wait for ever if it leads into a mount whose daemon does not answer.
// So no verb sets time limits of its own: the watchdog asks those mounts, and answers in its place.
var watchdog = frozenWatch{react: giveUp}

type frozenWatch struct {
	mu    sync.Mutex
	paths []string
	react func(error) // nil while it is paused
}

// mind adds a path that the verb is about to use. The first few are those that find the workspace.
func (w *frozenWatch) mind(path string) {
	const most = 16
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.paths) < most && !slices.Contains(w.paths, path) {
		w.paths = append(w.paths, path)
	}
}

// onFrozen has react called from now on, in place of ending the program. It runs beside the verb, which is stuck.
func (w *frozenWatch) onFrozen(react func(error)) (restore func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.react
	w.react = react
	return func() { w.onFrozen(before) }
}

func (w *frozenWatch) pause() (resume func()) { return w.onFrozen(nil) }

// onlyWarn is for the time that a guarded command runs, which goes on unharmed once the daemon does.
func (w *frozenWatch) onlyWarn() (restore func()) {
	var once sync.Once
	return w.onFrozen(func(err error) { once.Do(func() { notify(err.Error()) }) })
}

func (w *frozenWatch) now() (paths []string, react func(error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.paths, w.react
}

func (w *frozenWatch) watch() {
	const interval = 1500 * time.Millisecond
	for {
		time.Sleep(interval)
		paths, react := w.now()
		if react == nil {
			continue
		}
		answers, err := service.CheckAnswers(paths)
		for frozen := (*service.FrozenError)(nil); errors.As(err, &frozen); {
			if _, react = w.now(); react != nil {
				react(fmt.Errorf("the daemon for %s does not answer, and whatever uses that folder waits; %s", text.Quote(frozen.Workspace), frozenRemedy(frozen)))
			}
			select {
			case <-answers:
				err = nil
			case <-time.After(interval):
			}
		}
	}
}

func giveUp(err error) {
	notify(err.Error())
	os.Exit(exitConflict)
}

func frozenRemedy(frozen *service.FrozenError) string {
	switch workspace := text.Quote(frozen.Workspace); {
	case frozen.Stopped:
		return fmt.Sprintf("the daemon was stopped; let it go on: kill -CONT %d", frozen.PID)
	case frozen.PID != 0:
		return fmt.Sprintf("if the disk is only busy, wait; else this loses nothing that is kept: kill -KILL %d; guardfs unmount %s", frozen.PID, workspace)
	default:
		return "if the disk is only busy, wait; else detach it: fusermount3 -uz " + workspace
	}
}
