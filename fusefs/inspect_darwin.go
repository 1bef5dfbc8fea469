package fusefs

// Reach returns [ErrNotMounted].
func Reach(string) (*Client, error) { return nil, ErrNotMounted }

// Mounted finds no mount.
func Mounted() []string { return nil }

// DaemonOf finds no daemon.
func DaemonOf(string) (pid int, stopped bool) { return 0, false }

// Awaits finds no session to wait for.
func (LiveSession) Awaits(int) bool { return false }
