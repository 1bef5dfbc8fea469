package service

import (
	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/journal/versions"
)

// OpenVersion implements [journal.Reader].
func (c *Client) OpenVersion(change *journal.Change) (*versions.Version, error) {
	return change.Assemble(func(part versions.Part) (int, error) {
		return unix.Openat(c.conn.FD, fusefs.VersionPath(change.Step, change.Seq, part), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	})
}

// MoveBack asks by a link, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func (e mountEditor) MoveBack(deleted *journal.Change, at disk.Place) error {
	return unix.Linkat(e.conn.FD, fusefs.VersionPath(deleted.Step, deleted.Seq, ""), at.Dir, at.Name, 0)
}

// PrepareCopies implements [journal.Editor].
func (e mountEditor) PrepareCopies(targets []journal.RestoreTarget) (journal.Copier, error) {
	return fusefs.RequestCopy, discard(callExpect.Call(e.conn, targets))
}
