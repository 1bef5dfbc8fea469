package runs

import (
	"sync"
	"time"

	"guardfs/internal/proc"
)

const (
	// breath is the quiet by which a program that waits for something is told from one that works through a list.
	breath = 200 * time.Millisecond
	// oneGo is how long such a list may take.
	oneGo = 2 * time.Second
	// busyShare is the part of its time that a program which never waits may spend on versions of a big file.
	busyShare = 50
)

// A Pace follows when one program after another is at work on a file, or on a database with its logs. It is safe for concurrent use.
type Pace struct {
	mu          sync.Mutex
	by          proc.Identity
	began, last time.Time
	// lasting means that the program's states are more than the stages of one edit.
	lasting bool
	// rested counts the versions that its last wait still makes up for.
	rested int
	// paid is when the last version will have been a small enough share of the time.
	paid time.Time
}

// Resume takes in that a program begins an edit.
func (p *Pace) Resume(by proc.Identity, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case by != p.by || p.began.IsZero():
		p.by, p.began, p.lasting, p.rested = by, now, false, 0
	case now.Sub(p.last) >= breath:
		p.lasting, p.rested = true, 2 // the state that it rested on, and the next, which it may replace at once
	}
	p.last = now
}

// BusyUntil takes in that the program has been waiting for the mount, and not resting.
func (p *Pace) BusyUntil(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = now
}

// Made takes in that the program has made the file, so that there is nothing but its own states.
func (p *Pace) Made() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lasting = true
}

// Kept takes in a version that was begun at began, and was kept at now.
func (p *Pace) Kept(began, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cost := now.Sub(began)
	p.began, p.rested, p.paid = p.began.Add(cost), max(p.rested-1, 0), now.Add(busyShare*cost)
}

// InOneGo reports whether all that the program has done to the file so far is one edit, to the person who started it.
func (p *Pace) InOneGo() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.lasting && p.last.Sub(p.began) < oneGo
}

// CanWait reports whether the program may be held up for a version of a big file.
func (p *Pace) CanWait(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rested > 0 || now.After(p.paid)
}
