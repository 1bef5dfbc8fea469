package sandbox

import (
	"errors"

	"guardfs/internal/proc"
	"guardfs/policy"
)

// A command is run only under a mount, and macOS has none.

// CheckConfinable says why no command can be confined, and what to do instead.
func CheckConfinable() error {
	return errors.New("--confine needs Linux, for Landlock and the mount; on macOS, use the agent's own sandbox and `guardfs install AGENT`")
}

// Confine fails as [CheckConfinable] does.
func (*Command) Confine(*policy.Policy, func(string)) error { return CheckConfinable() }

// Run is not supported.
func (*Command) Run() (int, error) { return 1, errors.ErrUnsupported }

// Survivors finds none.
func (*Command) Survivors() []proc.Stat { return nil }

// Close has nothing to remove.
func (*Command) Close() {}

// StopDescendants finds none.
func StopDescendants() {}
