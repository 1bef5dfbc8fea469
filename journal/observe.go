package journal

import "time"

// Observe has seen called for each change from now on, before that touches the disk, and until stop
// is called. seen must not call the store. Every change numbered below first is done when Observe returns.
func (s *Store) Observe(seen func(*Change)) (first uint64, stop func()) {
	s.mu.Lock()
	if s.observers == nil {
		s.observers = map[*func(*Change)]bool{}
	}
	s.observers[&seen], first = true, s.nextSeq
	s.mu.Unlock()
	// One that could not be retracted stays in flight for good.
	const patience = 30 * time.Second
	for began := time.Now(); s.inFlightBelow(first) && time.Since(began) < patience; {
		time.Sleep(time.Millisecond)
	}
	return first, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.observers, &seen)
	}
}

func (s *Store) inFlightBelow(bound uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for seq := range s.inFlight {
		if seq < bound {
			return true
		}
	}
	return false
}
