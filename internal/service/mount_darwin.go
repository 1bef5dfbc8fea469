package service

import (
	"errors"

	"guardfs/journal"
	"guardfs/journal/versions"
	"guardfs/policy"
)

// Nothing is ever mounted on macOS, so there is never a [Client] either.

var errNeedsLinux = errors.New("the mount needs Linux; on macOS, hooks keep files without one: run `guardfs install AGENT`, then start the agent as usual")

// CheckMountable says why there can be no mount, and what to do instead.
func CheckMountable(string) error { return errNeedsLinux }

// Serve fails as [CheckMountable] does.
func Serve(string, MountOptions, Notify) error { return errNeedsLinux }

// Echo fails as [CheckMountable] does.
func Echo() error { return errNeedsLinux }

// Start fails as [CheckMountable] does.
func Start([]string) error { return errNeedsLinux }

// Connect returns [ErrNotMounted].
func Connect(string, Notify) (*Client, error) { return nil, ErrNotMounted }

// Reach returns [ErrNotMounted].
func Reach(string) (*Client, error) { return nil, ErrNotMounted }

// Mounted finds no mount.
func Mounted() []string { return nil }

// DaemonOf finds no daemon.
func DaemonOf(string) (pid int, stopped bool) { return 0, false }

// Awaits finds no session to wait for.
func (LiveSession) Awaits(int) bool { return false }

// Unmount has nothing to do.
func Unmount(string, bool) error { return nil }

// UnmountIfIdle has nothing to do.
func UnmountIfIdle(string) error { return nil }

// RememberMounts has none to remember.
func RememberMounts() (forget func()) { return func() {} }

// MountAbove finds no mount.
func MountAbove(string) string { return "" }

// MountOverWorkingDir finds no mount.
func MountOverWorkingDir(string) string { return "" }

// PackageVariables finds no mount to call for any.
func PackageVariables(string) map[string]string { return nil }

// Bypassers finds no mount to bypass.
func Bypassers(string) []Process { return nil }

// UnseenDatabaseUser finds none that a mount could harm.
func UnseenDatabaseUser(string) (Process, bool) { return Process{}, false }

// CheckAnswers finds no daemon to ask.
func CheckAnswers([]string) (<-chan struct{}, error) { return nil, nil }

// IsDead finds no mount.
func IsDead(string) bool { return false }

func stoppedStoreHolder(string) (Process, bool) { return Process{}, false }

func isMounted(string) bool { return false }

// Run fails as [CheckMountable] does.
func (*Client) Run([]string, string, *policy.Policy, func() func()) (Outcome, error) {
	return Outcome{Status: 1}, errNeedsLinux
}

var errNeedsLandlock = errors.New("--confine needs Linux, for Landlock and the mount; on macOS, use the agent's own sandbox and `guardfs install AGENT`")

// CheckConfinable says why no command can be confined, and what to do instead.
func CheckConfinable() error { return errNeedsLandlock }

// Confine fails as [CheckConfinable] does.
func (*Client) Confine([]string, *policy.Policy, Notify) error { return errNeedsLandlock }

// OpenVersion implements [journal.Journal].
func (*Client) OpenVersion(*journal.Change) (*versions.Version, error) { return nil, ErrNotMounted }

// HostBypasses finds no mount to bypass.
func (*Client) HostBypasses() bool { return false }

// UnguardedOutput finds no mount to bypass.
func (*Client) UnguardedOutput() string { return "" }

// MountedInside finds no mount.
func (*Client) MountedInside() []string { return nil }
