package workspace

import (
	"context"
	"fmt"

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

// PurgeKept is a purge that fails unless each path has something kept: a mistyped name must not pass for
// purged, also beside a right one. onlyLooks tells a dry run from the one that comes before a question.
func (w *Workspace) PurgeKept(ctx context.Context, request journal.PurgeRequest, onlyLooks bool) (journal.Reclaimed, error) {
	for _, path := range request.Paths {
		found, err := w.Purge(ctx, journal.PurgeRequest{Paths: []string{path}, DryRun: true})
		if err != nil {
			return found, err
		}
		if found.Versions+found.Commands > 0 {
			continue
		}
		// An earlier purge of it may have failed to free its blocks. A request for nothing frees those.
		if !onlyLooks {
			if _, err := w.Purge(ctx, journal.PurgeRequest{}); err != nil {
				return found, err
			}
		}
		return found, restore.NothingKept(w, path)
	}
	return w.Purge(ctx, request)
}
