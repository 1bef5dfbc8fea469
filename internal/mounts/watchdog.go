package mounts

import (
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

const watchInterval = 1500 * time.Millisecond

func (w *watchdog) watch() {
	for {
		time.Sleep(watchInterval)
		paths, react := w.now()
		if react == nil {
			continue
		}
		if workspace, answered := findFrozen(paths); workspace != "" {
			w.reactUntil(answered, fmt.Errorf("the daemon for %s does not answer, and whatever uses that folder waits; %s", text.Quote(workspace), FrozenRemedy(workspace)))
		}
	}
}

func (w *watchdog) reactUntil(answered <-chan struct{}, frozen error) {
	for {
		if _, react := w.now(); react != nil {
			react(frozen)
		}
		select {
		case <-answered:
			return
		case <-time.After(watchInterval):
		}
	}
}

// IsStopped reports whether the workspace's daemon was stopped, as by Ctrl-Z.
func IsStopped(workspace string) bool {
	_, stopped := daemonOf(workspace)
	return stopped
}

// FrozenRemedy says what a person can do about a daemon that does not answer.
func FrozenRemedy(workspace string) string {
	switch pid, stopped := daemonOf(workspace); {
	case stopped:
		return fmt.Sprintf("the daemon was stopped; let it go on: kill -CONT %d", pid)
	case pid != 0:
		return fmt.Sprintf("if the disk is only busy, wait; else this loses nothing that is kept: kill -KILL %d; guardfs unmount %s", pid, text.Quote(workspace))
	default:
		return "if the disk is only busy, wait; else detach it: fusermount3 -uz " + text.Quote(workspace)
	}
}
