package journal

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"guardfs/journal/survey"
	"guardfs/policy"
)

func TestCancelledWorkChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 0)
	f.check(os.WriteFile(filepath.Join(f.dir, "live"), []byte("text"), 0o644))
	targets := []policy.Target{{Path: "live"}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	failure := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"expiry":          failure(f.Expire(ctx, ExpireRequest{MaxAge: day})),
		"purge of a path": failure(f.Purge(ctx, PurgeRequest{Paths: []string{"f1"}})),
		"purge of all":    failure(f.Purge(ctx, PurgeRequest{All: true})),
		"check":           failure(f.Check(ctx, true)),
		"survey":          failure(f.Survey(ctx, survey.Request{Targets: targets, Policy: policy.Default()})),
		"hold":            failure(f.Hold(ctx, HoldRequest{Targets: targets, Policy: policy.Default()})),
	} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("the %s gave %v", name, err)
		}
	}
	if fates := f.fates(); fates != "kept kept" {
		t.Errorf("the steps are: %s", fates)
	}
}

// cancelledOnce is a context that is cancelled from the moment that a condition holds.
type cancelledOnce struct {
	context.Context
	holds func() bool
}

func (c cancelledOnce) Err() error {
	if c.holds() {
		return context.Canceled
	}
	return nil
}

func TestCancelledExpiryFinishesWhatIsOnRecord(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 35*day, 0)
	ctx := cancelledOnce{t.Context(), func() bool { return !f.versions.Has(1) }}
	if _, err := f.Expire(ctx, ExpireRequest{MaxAge: 30 * day, MaxBytes: 1 << 30}); !errors.Is(err, context.Canceled) {
		t.Errorf("the expiry gave %v", err)
	}
	if fates := f.fates(); fates != "EXPIRED_AGE EXPIRED_AGE kept" || len(f.inFlight) > 0 {
		t.Errorf("the steps are: %s, with %d changes left for a repair", fates, len(f.inFlight))
	}
}
