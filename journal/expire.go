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
	"guardfs/journal/internal/index"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions"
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

// Expire destroys the steps that are past the retention limits.
// Steps go whole, and oldest first, since undoing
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

	usage, err := s.Usage()
	if err != nil {
		return Reclaimed{}, err
	}
	result := Reclaimed{Held: usage.Bytes}
	var caches cacheVersions
	if result.Held > request.MaxBytes {
		if caches, err = s.findCacheVersions(ctx, sum.Unexpired); err != nil {
			return Reclaimed{}, err
		}
	}
	var due []dueStep
	freed := sync.OnceValue(func() map[StepID]int64 { return s.stepShares(ctx) })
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
		due = append(due, dueStep{step.ID, code})
		if usage.Loose != usage.Bytes {
			step.Bytes = freed()[step.ID]
		}
		result.count(step)
		caches.forget(step.ID)
		return nil
	})
	var removals []func() error
	// Oldest first, so that a cancelled expiry leaves the newest.
	for batch := range slices.Chunk(due, 1024) {
		removals = append(removals, func() error { return s.expire(ctx, batch) })
	}
	cacheRemovals := s.chooseCacheVersions(caches, pin, request.MaxBytes, &result)
	if err != nil || request.DryRun {
		return result, err
	}
	if err = errors.Join(inTurn(ctx, removals), inTurn(ctx, cacheRemovals)); err == nil && len(removals)+len(cacheRemovals) > 0 {
		err = s.versions.Sweep(ctx, usage.Bytes > request.MaxBytes)
		// A pack takes whole blocks, and may keep some garbage, so the shares were only a forecast.
		if now, err := s.Usage(); err == nil && usage.Loose != usage.Bytes {
			result.Bytes, result.Held = max(usage.Bytes-now.Bytes, 0), now.Bytes
		}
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
	old, sum, totalsErr := s.advanceTotals(swept)
	if totalsErr == nil && sum != old && sum.Unexpired > 1 {
		totalsErr = index.TrimFolders(s.db, s.write, uint64(sum.Unexpired), s.closing.Load)
	}
	return result, errors.Join(err, totalsErr, s.forgetCalls(request.MaxAge))
}

// stepShares returns the disk space that comes free with each step, if they go oldest first. If that cannot be told, none would.
func (s *Store) stepShares(ctx context.Context) map[StepID]int64 {
	var keys []versions.Key
	steps, _, _ := s.versions.Steps()
	for _, step := range steps {
		found, _, _ := s.versions.Versions(step)
		keys = slices.AppendSeq(keys, maps.Values(found))
	}
	bytes := map[StepID]int64{}
	shares, _ := s.versions.Shares(ctx, keys)
	for i, share := range shares {
		bytes[StepID(keys[i].Step)] += share
	}
	return bytes
}

func (r *Reclaimed) count(step Step) {
	if step.Kind != KindHousekeeping {
		r.Steps++
	}
	r.Bytes += step.Bytes
	r.Held -= step.Bytes
}

// inTurn stops at the first failure, or once it is cancelled.
func inTurn(ctx context.Context, removals []func() error) (err error) {
	for _, remove := range removals {
		if err == nil && ctx.Err() == nil {
			err = remove()
		}
	}
	return err
}

type dueStep struct {
	id  StepID
	why policy.Code
}

// expire records the expiry of steps, durably, and then destroys what they kept. Once it is
// cancelled it begins no other step, and those that it has not touched are kept after all.
func (s *Store) expire(ctx context.Context, due []dueStep) error {
	if len(due) == 0 {
		return nil
	}
	release, err := s.keepForRepair(due[0].id)
	if err != nil {
		return err
	}
	if err := fault.At("record expiry"); err != nil {
		return err
	}
	held := make([]int64, len(due))
	for i, step := range due {
		expiry := &Expiry{Time: disk.TimeOf(time.Now()), Code: step.why}
		if err := s.update(step.id, func(step *Step) { step.Expiry, step.Bytes, held[i] = expiry, 0, step.Bytes }); err != nil {
			return err
		}
	}
	if err := s.Sync(); err != nil {
		return err
	}
	// Versions go first: on a full disk, erasing the records needs the room.
	s.meter.begin("removing versions", len(due))
	begun := 0
	for i, step := range due {
		if ctx.Err() != nil {
			err = s.update(step.id, func(step *Step) { step.Expiry, step.Bytes = nil, step.Bytes+held[i] })
		} else {
			begun++
			s.meter.nextStep()
			err = s.versions.RemoveStep(uint64(step.id))
		}
		if err != nil {
			return err
		}
	}
	if err := s.versions.Commit(); err != nil {
		return err
	}
	s.meter.begin("erasing records", begun)
	for _, step := range due[:begun] {
		s.meter.nextStep()
		if err := s.destroy(step.id); err != nil {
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
		if erasures = append(erasures, change.erasures()...); len(erasures) < schema.WriteBatch {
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

// cacheVersions are the kept versions from regenerable trees, oldest step first.
type cacheVersions struct {
	steps []cachedStep
	bytes int64
}

type cachedStep struct {
	Step
	versions []cacheVersion
}

type cacheVersion struct {
	*Change
	bytes int64
}

func (s *Store) findCacheVersions(ctx context.Context, from StepID) (found cacheVersions, err error) {
	var steps []Step
	err = schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.StepTag), From: stepKey(from)}, func(step Step) error {
		if step.HoldsCache && step.Expiry == nil {
			steps = append(steps, step)
		}
		return nil
	})
	var keys []versions.Key
	for _, step := range steps {
		cached := cachedStep{Step: step}
		err = cmp.Or(err, s.eachChange(step.ID, func(change *Change) error {
			if change.Cache == "" || change.Content != Kept || ctx.Err() != nil {
				return ctx.Err()
			}
			cached.versions, keys = append(cached.versions, cacheVersion{Change: change}), append(keys, change.version())
			return nil
		}))
		found.steps = append(found.steps, cached)
	}
	shares, sharesErr := s.versions.Shares(ctx, keys)
	if err = cmp.Or(err, sharesErr); err != nil {
		return found, err
	}
	for _, step := range found.steps {
		for i := range step.versions {
			step.versions[i].bytes, found.bytes, shares = shares[0], found.bytes+shares[0], shares[1:]
		}
	}
	return found, err
}

// forget leaves out a step that expires whole.
func (c *cacheVersions) forget(id StepID) {
	at, found := slices.BinarySearchFunc(c.steps, id, func(step cachedStep, id StepID) int { return cmp.Compare(step.ID, id) })
	if found {
		for _, version := range c.steps[at].versions {
			c.bytes -= version.bytes
		}
		c.steps[at].versions = nil
	}
}

// chooseCacheVersions picks versions until the rest fit the quota. In each step the largest go first, since what
// a person put in a cache is mostly small. In its first day, a step gives up only what a tool both made and removed.
func (s *Store) chooseCacheVersions(caches cacheVersions, pin Checkpoint, quota int64, result *Reclaimed) (removals []func() error) {
	for _, step := range caches.steps {
		if result.Held <= quota {
			break
		}
		if step.ID >= pin.NextStep {
			result.PinnedBy = pin.Name
			break
		}
		var chosen []*Change
		young := time.Since(step.End.Time()) < RetentionFloor
		slices.SortFunc(step.versions, func(a, b cacheVersion) int { return cmp.Compare(b.bytes, a.bytes) })
		for _, version := range step.versions {
			if result.Held > quota && version.Op != OpHold && (!young || version.ByTool && s.madeByTool(version.Change)) {
				chosen = append(chosen, version.Change)
				result.Versions, result.Bytes, result.Held = result.Versions+1, result.Bytes+version.bytes, result.Held-version.bytes
			}
		}
		if len(chosen) > 0 {
			removals = append(removals, func() error { return s.purgeVersions(step.Step, chosen, policy.ExpiredQuota) })
		}
	}
	return removals
}
