package runs

import (
	"maps"
	"sync"
	"time"
)

// leastCost is what the quickest version counts for, since each also takes room, and a line in the log.
const leastCost = 10 * time.Millisecond

// An Allowance bounds the time that goes into the versions of each of many things. It is safe for concurrent use.
type Allowance[Key comparable] struct {
	// One part in Share of the time may be spent, and Advance on top of that.
	Share   int
	Advance time.Duration

	mu sync.Mutex
	// paid is when each one's versions so far will be paid for.
	paid    map[Key]time.Time
	sweepAt int
}

// Allows reports whether one more version may be kept.
func (a *Allowance[Key]) Allows(key Key, now time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.paid[key].Before(now.Add(a.Advance * time.Duration(a.Share)))
}

// Spend counts a version that was begun at began, and was kept at now.
func (a *Allowance[Key]) Spend(key Key, began, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.paid == nil {
		a.paid = map[Key]time.Time{}
	}
	if len(a.paid) >= a.sweepAt {
		maps.DeleteFunc(a.paid, func(_ Key, paid time.Time) bool { return paid.Before(began) })
		a.sweepAt = 2*len(a.paid) + 64
	}
	from := a.paid[key]
	if from.Before(began) {
		from = began
	}
	a.paid[key] = from.Add(max(now.Sub(began), leastCost) * time.Duration(a.Share))
}
