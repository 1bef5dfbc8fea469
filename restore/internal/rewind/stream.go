package rewind

import (
	"container/heap"
	"context"
	"math"
	"sync"

	"guardfs/journal"
)

// A ChangeLister reads a step's changes as [journal.Records] does.
type ChangeLister interface {
	Changes(step journal.StepID, before uint64, limit int) ([]journal.Change, error)
}

// Steps reverses all the changes of some steps, which may have run at the same time.
func Steps(ctx context.Context, j ChangeLister, steps []journal.Step) (*Tree, error) {
	var open cursors
	var fetching sync.WaitGroup
	defer fetching.Wait() // the caller may close the journal next
	for _, step := range steps {
		c := &cursor{step: step, pageSize: 4, fetching: &fetching}
		if err := c.fetch(ctx, j, math.MaxUint64); err != nil {
			return nil, err
		}
		if len(c.page) > 0 {
			open = append(open, c)
		}
	}
	heap.Init(&open)
	tree := New()
	for len(open) > 0 {
		c := open[0]
		change := c.page[0] // a copy, so that the tree does not hold whole pages
		tree.Reverse(&change, c.step.Interrupted)
		if c.page = c.page[1:]; len(c.page) == 0 && !c.last {
			if err := c.fetch(ctx, j, change.Seq); err != nil {
				return nil, err
			}
		}
		if len(c.page) == 0 {
			heap.Pop(&open)
		} else {
			heap.Fix(&open, 0)
		}
	}
	return tree, nil
}

const largestPage = 1024

// A cursor reads one step's changes. Its pages start small, since thousands may be open.
type cursor struct {
	step     journal.Step
	page     []journal.Change
	pageSize int
	last     bool
	// ahead returns the next page of a long step, which is read while this one is replayed.
	ahead    func() ([]journal.Change, error)
	fetching *sync.WaitGroup
}

func (c *cursor) fetch(ctx context.Context, j ChangeLister, before uint64) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.ahead != nil {
		c.page, err = c.ahead()
	} else {
		c.page, err = j.Changes(c.step.ID, before, c.pageSize)
	}
	c.last, c.pageSize = len(c.page) < c.pageSize, min(c.pageSize*16, largestPage)
	if err == nil && len(c.page) == largestPage {
		oldest := c.page[largestPage-1].Seq
		ahead := sync.OnceValues(func() ([]journal.Change, error) { return j.Changes(c.step.ID, oldest, largestPage) })
		c.ahead = ahead
		c.fetching.Go(func() { _, _ = ahead() })
	}
	return err
}

// cursors is a heap with the newest change on top.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(a, b int) bool { return h[a].page[0].Seq > h[b].page[0].Seq }
func (h cursors) Swap(a, b int)      { h[a], h[b] = h[b], h[a] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	c := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return c
}
