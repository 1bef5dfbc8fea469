package journal

import (
	"cmp"
	"context"
	"slices"
	"time"

	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/quarantine"
	"guardfs/journal/internal/schema"
	"guardfs/policy"
)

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
	bytes int64 // with its share of a pool
}

func (s *Store) findCacheVersions(ctx context.Context, from StepID) (found cacheVersions, err error) {
	var steps []Step
	err = schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.StepTag), From: stepKey(from)}, func(step Step) error {
		if step.HoldsCache && step.Expiry == nil {
			steps = append(steps, step)
		}
		return nil
	})
	var shares map[quarantine.Key]int64
	for _, step := range steps {
		cached := cachedStep{Step: step}
		err = cmp.Or(err, s.eachChange(step.ID, func(change *Change) error {
			if change.Cache == "" || change.Content != Kept || ctx.Err() != nil {
				return ctx.Err()
			}
			if change.Pooled != nil && shares == nil {
				_, shares, _ = s.census(newestFirst)
			}
			version := cacheVersion{change, change.heldBytes() + shares[change.version()]}
			cached.versions, found.bytes = append(cached.versions, version), found.bytes+version.bytes
			return nil
		}))
		found.steps = append(found.steps, cached)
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
func (s *Store) chooseCacheVersions(caches cacheVersions, pin Checkpoint, quota int64, result *Reclaimed) (doomed []cachedStep) {
	for _, step := range caches.steps {
		if result.Held <= quota {
			break
		}
		if step.ID >= pin.NextStep {
			result.PinnedBy = pin.Name
			break
		}
		chosen, young := cachedStep{Step: step.Step}, time.Since(step.End.Time()) < RetentionFloor
		slices.SortFunc(step.versions, func(a, b cacheVersion) int { return cmp.Compare(b.bytes, a.bytes) })
		for _, version := range step.versions {
			if result.Held > quota && version.Op != OpHold && (!young || version.ByTool && s.madeByTool(version.Change)) {
				chosen.versions = append(chosen.versions, version)
				result.Versions, result.Bytes, result.Held = result.Versions+1, result.Bytes+version.bytes, result.Held-version.bytes
			}
		}
		if len(chosen.versions) > 0 {
			doomed = append(doomed, chosen)
		}
	}
	return doomed
}

func (s *Store) expireCacheVersions(ctx context.Context, doomed []cachedStep) error {
	for _, step := range doomed {
		if ctx.Err() != nil {
			break
		}
		changes := make([]*Change, len(step.versions))
		for i, version := range step.versions {
			changes[i] = version.Change
		}
		if err := s.purgeVersions(step.Step, changes, policy.ExpiredQuota); err != nil {
			return err
		}
	}
	return nil
}
