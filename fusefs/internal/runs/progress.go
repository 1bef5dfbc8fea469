// Package runs says when a program has finished writing a state of a file, and whether a version of that is worth its cost.
//
// The mount is told of no close, so it goes by the writes themselves. Nothing here reads a disk or a clock.
package runs

import "time"

// Pause is how long a program must leave a file alone for its state to count as finished.
const Pause = 500 * time.Millisecond

// An Edit changes the bytes from From to To of a file that has Size of them. One that only resizes it has both at the lesser size.
type Edit struct {
	From, To, Size int64
	Truncates      bool
	// Mapped means that it is a store to a memory map, which arrives in the kernel's order and not the program's.
	Mapped bool
}

// A Loss is what an edit does to the work of the program that makes it.
type Loss int

// The losses, least first.
const (
	// None means that the program is still at work on the same state.
	None Loss = iota
	// Replaces means that it begins to replace a state that it had finished.
	Replaces
	// Discards means that it throws away half of the file or more. It cannot do that again without writing as much.
	Discards
)

// Progress follows one program's writes to one file. The zero value has seen none.
type Progress struct {
	// Last is when it was last at work on the file.
	Last time.Time

	wrote bool
	end   int64 // of its last write
	// jumped means that some write did not start where the one before had ended.
	jumped bool
	// finished holds until something is replaced, since an append leaves the finished state where it is.
	finished bool
}

// Wrote reports whether the program has written anything.
func (p *Progress) Wrote() bool { return p.wrote }

// Judge says what an edit would cost the program of its own work.
func (p *Progress) Judge(e Edit, now time.Time) Loss {
	switch {
	case !p.wrote || e.From >= e.Size:
		return None
	case e.From == p.end && (e.Truncates || !p.jumped && !e.Mapped):
		return None // it goes on where it stopped, or cuts off what is left of the old content
	case e.Truncates && e.From <= e.Size/2 && e.From < p.end:
		return Discards
	case e.Truncates && e.From < p.end, e.From == 0 && e.To >= e.Size, p.finished, now.Sub(p.Last) >= Pause:
		return Replaces
	}
	return None
}

// Note takes in an edit that was done at now, and for which Judge gave loss.
func (p *Progress) Note(e Edit, loss Loss, now time.Time) {
	if p.Last = now; loss != None {
		p.finished = false
	}
	if e.Truncates {
		p.finished, p.end = p.finished || p.wrote && e.From == p.end && e.From > 0, min(p.end, e.From)
		return
	}
	if e.To > e.From {
		p.jumped = p.jumped || p.wrote && e.From != p.end
		p.wrote, p.end = true, e.To
	}
}

// Finished takes in that the program has shown itself done with a state, as by a sync.
func (p *Progress) Finished(now time.Time) { p.Last, p.finished = now, p.end > 0 }
