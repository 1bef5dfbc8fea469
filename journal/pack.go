package journal

import (
	"context"
	"errors"
	"sync"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions"
)

// Packed says what packing has done.
type Packed = versions.Packed

// Backlog reports, cheaply, whether [Store.Pack] may have anything to do.
func (s *Store) Backlog() bool { return s.versions.Backlog() }

// Pack packs all that is loose and can be. It steps aside for any other upkeep and then goes on, and ends with [context.Canceled] if the store closes.
func (s *Store) Pack(ctx context.Context) (Packed, error) {
	var total Packed
	for {
		turn, release, err := s.upkeep.lockToYield(ctx)
		if err != nil {
			return total, err
		}
		if s.closing.Load() {
			release()
			return total, context.Canceled
		}
		s.meter.begin("packing versions", 0)
		packed, err := s.versions.Pack(turn, s.packable)
		s.meter.end()
		release()
		total = Packed{Versions: total.Versions + packed.Versions, Bytes: total.Bytes + packed.Bytes, Left: packed.Left}
		if !errors.Is(err, context.Canceled) || ctx.Err() != nil {
			return total, err
		}
	}
}

// packable is the [versions.Vouch]. Whatever is in doubt stays loose, where fsck can still tell what it is.
func (s *Store) packable(key versions.Key, found *disk.Stat) (*disk.Entry, disk.Time, error) {
	s.meter.nextChange()
	s.mu.Lock()
	_, inFlight := s.inFlight[key.Seq]
	s.mu.Unlock()
	change, err := s.bareChange(StepID(key.Step), key.Seq)
	if err != nil || inFlight || change.Content != Kept || change.version() != key || !change.isStill(found) ||
		change.Held && schema.Has(s.db, holdKey(change.Step)) {
		return nil, disk.Time{}, ignoreNotFound(err)
	}
	return change.Before, change.Time, nil
}

// isStill reports whether the file of a loose version is as the change kept it. With no mount, a tool that edits whatever it finds can reach one.
func (c *Change) isStill(version *disk.Stat) bool {
	// An archive that keeps only whole seconds, as tar's usual format does, is no such tool.
	archived := version.Mtime == disk.Time{Sec: c.Before.Mtime.Sec}
	return version.Type() == c.Before.Type() && version.Size == c.Before.Size && (!version.IsRegular() || version.Mtime == c.Before.Mtime || archived)
}

// An upkeepLock is a mutex that packing gives up as soon as another wants it.
type upkeepLock struct {
	held sync.Mutex

	mu      sync.Mutex
	waiting int
	yield   context.CancelFunc // of the packing that holds it
}

func (l *upkeepLock) Lock() {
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

func (l *upkeepLock) TryLock() bool { return l.held.TryLock() }

func (l *upkeepLock) Unlock() { l.held.Unlock() }

// lockToYield waits no longer than ctx lasts, and returns a context that ends when another wants the lock.
func (l *upkeepLock) lockToYield(ctx context.Context) (turn context.Context, release func(), err error) {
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
