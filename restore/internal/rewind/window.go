package rewind

import (
	"slices"

	"guardfs/journal"
)

// Only returns a journal whose steps have only the changes that keep accepts.
func Only(j journal.Reader, keep func(*journal.Change) bool) journal.Reader { return window{j, keep} }

type window struct {
	journal.Reader
	keep func(*journal.Change) bool
}

// Changes fills its page, since a short one means the step's end.
func (w window) Changes(step journal.StepID, before uint64, limit int) (kept []journal.Change, err error) {
	for size := limit; len(kept) < limit; size = max(size, largestPage) {
		page, err := w.Reader.Changes(step, before, size)
		if err != nil {
			return nil, err
		}
		last := len(page) < size
		if !last {
			before = page[len(page)-1].Seq
		}
		if kept = append(kept, slices.DeleteFunc(page, func(c journal.Change) bool { return !w.keep(&c) })...); last {
			break
		}
	}
	return kept[:min(len(kept), limit)], nil
}
