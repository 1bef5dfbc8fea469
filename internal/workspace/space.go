package workspace

import (
	"fmt"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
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
