package journal

import "sync"

// Progress says how far an expiry, a purge, a check or packing has come. The zero value means that none is running.
type Progress struct {
	Stage       string // what it is doing, in words for a person
	Step, Steps int    // the stage is at the Step-th of its Steps
	Changes     int    // how many the stage has gone through
}

// Progress may be called while other methods run.
func (s *Store) Progress() (Progress, error) {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	return s.meter.now, nil
}

// A meter follows whoever holds the upkeep lock.
type meter struct {
	mu  sync.Mutex
	now Progress
}

func (m *meter) begin(stage string, steps int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = Progress{Stage: stage, Steps: steps}
}

func (m *meter) end() { m.begin("", 0) }

func (m *meter) nextStep() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Step++
}

func (m *meter) nextChange() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.now.Stage != "" { // a repair after a crash shares code with upkeep
		m.now.Changes++
	}
}
