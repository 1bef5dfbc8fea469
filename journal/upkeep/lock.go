package upkeep

import (
	"context"
	"sync"
	"time"
)

// A Lock is a mutex that packing gives up as soon as another wants it.
type Lock struct {
	held sync.Mutex

	mu      sync.Mutex
	waiting int
	yield   context.CancelFunc // of the packing that holds it
}

// Lock has packing give way, and waits for it.
func (l *Lock) Lock() {
	l.mu.Lock()
	if l.waiting++; l.yield != nil {
		l.yield()
	}
	l.mu.Unlock()
	l.held.Lock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting--
}

// TryLock leaves packing alone.
func (l *Lock) TryLock() bool { return l.held.TryLock() }

// Unlock follows Lock or TryLock.
func (l *Lock) Unlock() { l.held.Unlock() }

// LockToYield waits no longer than ctx lasts, and returns a context that ends when another wants the lock.
func (l *Lock) LockToYield(ctx context.Context) (turn context.Context, release func(), err error) {
	for !l.held.TryLock() {
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	turn, yield := context.WithCancel(ctx)
	if l.yield = yield; l.waiting > 0 {
		yield()
	}
	return turn, func() {
		yield()
		l.held.Unlock()
	}, nil
}
