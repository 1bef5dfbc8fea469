package journal

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/policy"
)

// RetentionFloor is the age below which nothing expires by itself, so that
// churn cannot flush out an accident.
const RetentionFloor = 24 * time.Hour

// An expired step stays in the log, as PURGED, for this long.
const tombstoneLife = 90 * 24 * time.Hour

// Looking for what has outlived that reads every step, so it is not done at each expiry.
const sweepInterval = 12 * time.Hour

// An ExpireRequest gives the limits to expire by.
type ExpireRequest struct {
	MaxAge   time.Duration // may be below RetentionFloor only if a person asks
	MaxBytes int64
	DryRun   bool
}

// ExpireBy returns the request that a policy's retention stands for.
func ExpireBy(retention policy.Retention) ExpireRequest {
	const day, forEver = 24 * time.Hour, 100 * 365
	return ExpireRequest{MaxAge: max(time.Duration(min(retention.Days, forEver))*day, RetentionFloor), MaxBytes: retention.MaxBytes}
}

// Reclaimed says what was destroyed, or in a dry run what would be.
type Reclaimed struct {
	Steps    int
	Versions int      // that went without their step
	Paths    []string // the first few of those versions' paths
	Commands int      // command lines that wrote those paths, and are blanked
	Bytes    int64
	// Held is what the quarantine holds afterwards.
	Held int64
	// PinnedBy names the checkpoint that kept a step from expiring, if one did.
	PinnedBy string
}

// Expire implements [Upkeep]. Steps go whole, and oldest first, since undoing
// one may need what a later one kept. Versions from regenerable trees never make
// a step expire: they go by themselves, for as long as the quota is exceeded.
func (s *Store) Expire(ctx context.Context, request ExpireRequest) (Reclaimed, error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	defer s.meter.end()
	if err := s.flush(); err != nil {
		return Reclaimed{}, err
	}
	sum, err := s.totals()
	if err != nil {
		return Reclaimed{}, err
	}
	pin := Checkpoint{NextStep: Newest}
	checkpoints, err := s.Checkpoints()
	if err != nil {
		return Reclaimed{}, err
	}
	for _, checkpoint := range checkpoints {
		if checkpoint.NextStep < pin.NextStep {
			pin = checkpoint
		}
	}

	pools, err := s.pools().Bytes()
	if err != nil {
		return Reclaimed{}, err
	}
	result := Reclaimed{Held: sum.Bytes + pools}
	var caches cacheVersions
	if result.Held > request.MaxBytes {
		if caches, err = s.findCacheVersions(ctx, sum.Unexpired); err != nil {
			return Reclaimed{}, err
		}
	}
	due := map[StepID]policy.Code{}
	pooled := sync.OnceValue(s.pooledBytes)
	err = schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.StepTag), From: stepKey(sum.Unexpired)}, func(step Step) error {
		if step.Expiry != nil || ctx.Err() != nil {
			return ctx.Err()
		}
		age, code := time.Since(step.End.Time()), policy.ExpiredAge
		if age < request.MaxAge {
			code = policy.ExpiredQuota
			if result.Held-caches.bytes <= request.MaxBytes || age < RetentionFloor {
				// A command that has run for long does not hold back all that came after it.
				if time.Since(step.Start.Time()) >= min(request.MaxAge, RetentionFloor) {
					return nil
				}
				return kv.ErrStop
			}
		}
		if step.ID >= pin.NextStep {
			result.PinnedBy = pin.Name
			return kv.ErrStop
		}
		due[step.ID] = code
		step.Bytes += pooled()[step.ID]
		result.count(step)
		caches.forget(step.ID)
		return nil
	})
	doomed := s.chooseCacheVersions(caches, pin, request.MaxBytes, &result)
	if err != nil || request.DryRun {
		return result, err
	}
	if err = errors.Join(s.expireInTurn(ctx, due), s.expireCacheVersions(ctx, doomed)); err == nil && len(due)+len(doomed) > 0 {
		err = s.sweep()
	}
	if ctx.Err() != nil {
		return result, cmp.Or(err, ctx.Err())
	}
	swept := false
	if time.Now().Unix() >= sum.NextSweep {
		sweepErr := s.forget()
		if swept = sweepErr == nil; !errors.Is(sweepErr, os.ErrClosed) {
			err = errors.Join(err, sweepErr)
		}
	}
	return result, errors.Join(err, s.noteExpiry(swept), s.forgetCalls(request.MaxAge), s.completeFolderIndex())
}

func (r *Reclaimed) count(step Step) {
	if step.Kind != KindHousekeeping {
		r.Steps++
	}
	r.Bytes += step.Bytes
	r.Held -= step.Bytes
}

// expireInTurn stops between batches once it is cancelled, so that the steps which are left are the newest.
func (s *Store) expireInTurn(ctx context.Context, due map[StepID]policy.Code) error {
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(due)), 1024) {
		if ctx.Err() != nil {
			break
		}
		if err := s.expire(batch, func(id StepID) policy.Code { return due[id] }); err != nil {
			return err
		}
	}
	return nil
}

// expire records the expiry of steps, durably, and then destroys what they kept.
func (s *Store) expire(due []StepID, why func(StepID) policy.Code) error {
	if len(due) == 0 {
		return nil
	}
	release, err := s.keepUnsettled(slices.Min(due))
	if err != nil {
		return err
	}
	if err := fault.At("record expiry"); err != nil {
		return err
	}
	for _, id := range due {
		expiry := &Expiry{Time: disk.TimeOf(time.Now()), Code: why(id)}
		if err := s.update(id, func(step *Step) { step.Expiry, step.Bytes = expiry, 0 }); err != nil {
			return err
		}
	}
	if err := s.Sync(); err != nil {
		return err
	}
	// Versions go first: on a full disk, erasing the records needs the room.
	s.meter.begin("removing versions", len(due))
	for _, id := range due {
		s.meter.nextStep()
		if err := s.versions.RemoveStep(uint64(id)); err != nil {
			return err
		}
	}
	if err := s.versions.Commit(); err != nil {
		return err
	}
	s.meter.begin("erasing records", len(due))
	for _, id := range due {
		s.meter.nextStep()
		if err := s.destroy(id); err != nil {
			return err
		}
	}
	release()
	return s.Sync()
}

// destroy removes the versions and the changes of a step whose expiry is on record.
func (s *Store) destroy(id StepID) error {
	if err := s.versions.RemoveStep(uint64(id)); err != nil {
		return err
	}
	var erasures []kv.Write
	err := s.eachChange(id, func(change *Change) error {
		s.meter.nextChange()
		if change.Pooled != nil && change.Before != nil && s.isNewest(change) {
			erasures = append(erasures, kv.Write{Key: newestKey(change.Before.ID)})
		}
		if erasures = append(erasures, change.erasures()...); len(erasures) < writeBatch {
			return nil
		}
		batch := erasures
		erasures = nil
		return s.write(batch...)
	})
	if err := errors.Join(err, fault.At("erase records")); err != nil {
		return err
	}
	return s.write(erasures...)
}

// forget removes old tombstones, and the old sessions that no step belongs to any more.
// It gives way to Close, with [os.ErrClosed].
func (s *Store) forget() error {
	var erasures []kv.Write
	inUse := map[string]bool{}
	err := schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.StepTag)}, func(step Step) error {
		switch {
		case s.closing.Load():
			return os.ErrClosed
		case step.Expiry != nil && time.Since(step.Expiry.Time.Time()) > tombstoneLife:
			erasures = append(erasures, kv.Write{Key: stepKey(step.ID)})
		default:
			inUse[step.Session] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	newest := true // it stays, since the next session takes its number from it
	err = s.db.Scan(kv.Range{Prefix: schema.Key(schema.SessionTag), Reverse: true}, func(key, value []byte) error {
		session, err := schema.Decode[Session](value)
		if err == nil && !newest && !inUse[session.ID] && time.Since(session.Start.Time()) > tombstoneLife {
			erasures = append(erasures, kv.Write{Key: bytes.Clone(key)})
		}
		newest = false
		return err
	})
	return errors.Join(err, s.write(erasures...))
}
