package policy

// Code is the reason for a decision. Codes are stored in the journal and read by other programs,
// so their values never change.
type Code string

const (
	// AllowNoop means that the operation destroys nothing.
	AllowNoop Code = "ALLOW_NOOP"
	// AllowRecoverable means that what the operation destroys is kept first.
	AllowRecoverable Code = "ALLOW_RECOVERABLE"
	// AllowRegenerable means that the target is in a tree that a tool can make again.
	AllowRegenerable Code = "ALLOW_REGENERABLE"
	// AllowScratch means that the same process made the target a moment ago.
	AllowScratch Code = "ALLOW_SCRATCH"
	// BlockProtectedPath means that the target may not be changed.
	BlockProtectedPath Code = "BLOCK_PROTECTED_PATH"
	// CompensationFailed means that the content could not be kept, so the operation was refused.
	CompensationFailed Code = "COMPENSATION_FAILED"
)

// Why versions were destroyed.
const (
	ExpiredAge     Code = "EXPIRED_AGE"
	ExpiredQuota   Code = "EXPIRED_QUOTA"
	PurgedByPerson Code = "PURGED_BY_PERSON"
)
