package workspace

import (
	"context"
	"fmt"
	"time"

	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

// LowSpace is the free space below which a person should hear about it.
const LowSpace = 64 << 20

// SpaceWarnings says what a person should hear of a full disk, or a store over its quota.
func SpaceWarnings(usage journal.Usage, effective *policy.Policy) (warnings []string) {
	const remedy = "free it with `guardfs gc --older-than AGE`, `guardfs purge PATH` or `guardfs purge --all`"
	if usage.Free < LowSpace {
		warnings = append(warnings, fmt.Sprintf("the disk is nearly full (%s free), and an overwrite that cannot be kept is refused; the quarantine holds %s: %s",
			text.Size(usage.Free), text.Size(usage.Bytes), remedy))
	}
	if quota := effective.Retention.MaxBytes; usage.Bytes > quota {
		warnings = append(warnings, fmt.Sprintf("the quarantine holds %s, over its quota of %s; nothing expires in its first 24 hours or after a checkpoint: %s",
			text.Size(usage.Bytes), text.Size(quota), remedy))
	}
	return warnings
}

// ExpireIfDue is [service.ExpireIfDue] where there is no daemon to call that. starting means that a conversation does.
func (w *Workspace) ExpireIfDue(effective *policy.Policy, starting bool) {
	if !w.Mounted && effective != nil {
		_, _ = service.ExpireIfDue(w, effective.Retention, starting)
	}
}

// An Upkeep expires, purges and checks what one workspace keeps.
type Upkeep struct {
	Path   string
	Notify service.Notify
	// Watch shows how far the work has come, until stop is called.
	Watch func(*Workspace) (stop func())
}

// with can fail after work has succeeded, if a read met damage or the store does not close. So a result may come with an error.
func (u Upkeep) with(options journal.Options, work func(*Workspace) error) error {
	return With(u.Path, options, u.Notify, func(w *Workspace) error {
		defer u.Watch(w)()
		return work(w)
	})
}

// An ExpireRequest has the policy's limits, but for the age if OlderThan is set.
type ExpireRequest struct {
	OlderThan *time.Duration
	DryRun    bool
}

// An Expiry is what went, and what a person should hear of the rest.
type Expiry struct {
	journal.Reclaimed
	Warnings []string
}

// Expire packs what is loose, and destroys the steps that are past the limits. Only the person may go below [journal.RetentionFloor].
func (u Upkeep) Expire(ctx context.Context, request ExpireRequest) (e *Expiry, err error) {
	if request.OlderThan != nil && *request.OlderThan < journal.RetentionFloor && !request.DryRun {
		if err := PersonOnly("gc", u.Path, u.Notify); err != nil {
			return nil, err
		}
	}
	err = u.with(journal.Options{}, func(w *Workspace) error {
		effective, err := w.Policy()
		if err != nil {
			return err
		}
		limits := journal.ExpireBy(effective.Retention)
		if limits.DryRun = request.DryRun; request.OlderThan != nil {
			limits.MaxAge = *request.OlderThan
		}
		// The quota goes by what is on disk, so nothing expires for room that packing makes.
		if !request.DryRun {
			if _, err := w.Pack(ctx); err != nil {
				return err
			}
		}
		reclaimed, err := w.Expire(ctx, limits)
		if err == nil {
			e = &Expiry{reclaimed, SpaceWarnings(journal.Usage{Bytes: reclaimed.Held, Free: LowSpace}, effective)}
		}
		return err
	})
	return e, err
}

// A PurgeRequest names Paths as they were typed in Dir, or asks for All.
type PurgeRequest struct {
	Dir         string
	Paths       []string
	All, DryRun bool
	// Confirm, if set, is told what would go, and stops the purge with an error. The store is not held while the person thinks.
	Confirm func(journal.Reclaimed) error
}

// Purge destroys versions whatever their age, which only the person may.
func (u Upkeep) Purge(ctx context.Context, request PurgeRequest) (purged journal.Reclaimed, err error) {
	if err := PersonOnly("purge", u.Path, u.Notify); err != nil {
		return purged, err
	}
	send := func(dryRun bool) error {
		return u.with(journal.Options{}, func(w *Workspace) error {
			paths, err := w.Resolve(request.Dir, request.Paths)
			if err == nil {
				purged, err = w.purgeKept(ctx, journal.PurgeRequest{Paths: paths, All: request.All, DryRun: dryRun}, request.DryRun)
			}
			return err
		})
	}
	if request.Confirm != nil && !request.DryRun {
		if err = send(true); err == nil {
			err = request.Confirm(purged)
		}
	}
	if err == nil {
		err = send(request.DryRun)
	}
	return purged, err
}

// purgeKept is a purge that fails unless each path has something kept: a mistyped name must not pass for
// purged, also beside a right one. onlyLooks tells a dry run from the one that comes before a question.
func (w *Workspace) purgeKept(ctx context.Context, request journal.PurgeRequest, onlyLooks bool) (journal.Reclaimed, error) {
	for _, path := range request.Paths {
		found, err := w.Purge(ctx, journal.PurgeRequest{Paths: []string{path}, DryRun: true})
		if err != nil {
			return found, err
		}
		if found.Versions+found.Commands > 0 {
			continue
		}
		// An earlier purge of it may have failed to clear the packs. A request for nothing does.
		if !onlyLooks {
			if _, err := w.Purge(ctx, journal.PurgeRequest{}); err != nil {
				return found, err
			}
		}
		return found, restore.NothingKept(w, path)
	}
	return w.Purge(ctx, request)
}

// Check compares the records with the versions. With repair it mends what it can, a lost journal included.
func (u Upkeep) Check(ctx context.Context, repair bool) (report *journal.CheckReport, err error) {
	err = u.with(journal.Options{Rebuild: repair}, func(w *Workspace) error {
		found, err := w.Check(ctx, repair)
		if err == nil {
			report = &found
		} else if repair && w.Mounted {
			return fmt.Errorf("%w; `guardfs unmount`, and run this again", err)
		}
		return err
	})
	return report, err
}
