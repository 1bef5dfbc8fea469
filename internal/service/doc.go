// Package service mounts a workspace in place, so that every change to it is
// kept and journaled, and connects commands to its history.
//
// [Serve] is the daemon. [Open] gives a command the journal: through the mount
// if there is one, and from the store if not. A [Client] also runs guarded sessions.
//
// The mount needs Linux. On macOS, Open always takes the store.
package service
