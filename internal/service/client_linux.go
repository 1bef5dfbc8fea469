package service

import (
	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/internal/disk"
	"guardfs/journal"
)

// OpenVersion implements [journal.Journal].
func (c *Client) OpenVersion(step journal.StepID, seq uint64) (int, error) {
	return unix.Openat(c.conn.FD, fusefs.VersionPath(step, seq), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// Fill implements [journal.Journal].
func (c *Client) Fill(fd int, step journal.StepID, seq uint64) error {
	return fusefs.Fill(fd, step, seq)
}

// OpenPooled implements [journal.Journal].
func (c *Client) OpenPooled(step journal.StepID, seq uint64) (index, blocks int, err error) {
	path := fusefs.VersionPath(step, seq)
	if index, err = unix.Openat(c.conn.FD, path+fusefs.IndexEnding, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return -1, -1, err
	}
	if blocks, err = unix.Openat(c.conn.FD, path+fusefs.PoolEnding, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		unix.Close(index)
		return -1, -1, err
	}
	return index, blocks, nil
}

// Return asks by a link, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func (e mountEditor) Return(deleted *journal.Change, at disk.Place) error {
	return unix.Linkat(e.conn.FD, fusefs.VersionPath(deleted.Step, deleted.Seq), at.Dir, at.Name, 0)
}

// Expect implements [journal.Reviver].
func (e mountEditor) Expect(files []journal.Revival) error {
	return discard(callExpect.Call(e.conn, files))
}

// Revive implements [journal.Reviver].
func (mountEditor) Revive(at disk.Place) error { return fusefs.Revive(at) }
