// Package upkeep orders the long work on a store: expiry, purge, check and packing. One runs at a time, and says how far it has come.
package upkeep

import "sync"

// Progress says how far an expiry, a purge, a check or packing has come. The zero value means that none is running.
type Progress struct {
	Stage       string // what it is doing, in words for a person
	Step, Steps int    // the stage is at the Step-th of its Steps
	Changes     int    // how many the stage has gone through
}

// A Meter follows whoever holds the [Lock].
type Meter struct {
	mu  sync.Mutex
	now Progress
}

// Progress may be called while the work runs.
func (m *Meter) Progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// Begin starts a stage of so many steps, or of an unknown number for 0.
func (m *Meter) Begin(stage string, steps int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = Progress{Stage: stage, Steps: steps}
}

// End says that no work is running.
func (m *Meter) End() { m.Begin("", 0) }

// NextStep counts one more step of the stage.
func (m *Meter) NextStep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Step++
}

// NextChange counts one more change.
func (m *Meter) NextChange() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now.Stage != "" { // a repair after a crash shares code with upkeep
		m.now.Changes++
	}
}
