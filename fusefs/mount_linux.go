package fusefs

import (
	"errors"
	"fmt"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/control"
	"guardfs/fusefs/internal/guard"
	"guardfs/journal"
	"guardfs/journal/disk"
)

const fsType = "fuse.guardfs"

func mountAt(workspace string) *mountinfo.Info {
	for _, m := range mounts() {
		if m.Mountpoint == workspace {
			return m
		}
	}
	return nil
}

func isMounted(workspace string) bool { return mountAt(workspace) != nil }

func within(path, dir string) bool { return dir == "/" || disk.Within(path, dir) }

// MountAbove returns the mounted workspace that holds dir, or "".
func MountAbove(dir string) string {
	above := ""
	for _, m := range mounts() {
		if within(dir, m.Mountpoint) && len(m.Mountpoint) > len(above) {
			above = m.Mountpoint
		}
	}
	return above
}

// MountOverWorkingDir returns the workspace whose mount came after this process, or
// its shell, had entered dir, so that relative paths pass it by. Otherwise it returns "".
func MountOverWorkingDir(dir string) string {
	workspace := MountAbove(dir)
	if workspace == "" {
		return ""
	}
	var here, afresh unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, ".", unix.AT_STATX_DONT_SYNC, 0, &here) != nil || unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &afresh) != nil ||
		here.Dev_major == afresh.Dev_major && here.Dev_minor == afresh.Dev_minor {
		return ""
	}
	return workspace
}

// Connect reaches the workspace's daemon. If that has died, it clears the
// stale mount away and returns [ErrNotMounted].
func Connect(workspace string, notify Notify) (*Client, error) {
	client, err := connect(workspace)
	if !disconnected(err) {
		return client, err
	}
	if err := clearStale(workspace); err != nil {
		return nil, err
	}
	notify("the daemon for " + workspace + " had died, and its mount was cleared; a shell that was inside needs `cd \"$PWD\"`")
	return connect(workspace)
}

func connect(workspace string) (*Client, error) {
	if mountAt(workspace) == nil {
		return nil, ErrNotMounted
	}
	fd, err := unix.Open(workspace, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	client := &Client{workspace: workspace, conn: control.Conn{FD: fd, Sentinels: sentinels}}
	isMount := true
	if err == nil {
		if client.Status, err = callStatus.Call(client.conn, none{}); err != nil {
			var stat unix.Statfs_t
			isMount = unix.Fstatfs(fd, &stat) != nil || stat.Type == unix.FUSE_SUPER_MAGIC
			unix.Close(fd)
		}
	}
	switch {
	case err == nil:
		return client, nil
	case errors.Is(err, unix.ENOTTY) && !isMount:
		return nil, ErrNotMounted // it was unmounted this instant
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("%s is mounted by another user, or its mode shuts you out: %w; run guardfs as its owner, or `chmod u+rwx` it", workspace, err)
	}
	return nil, fmt.Errorf("cannot reach the daemon for %s: %w", workspace, err)
}

// OpenVersion implements [journal.Journal].
func (c *Client) OpenVersion(step journal.StepID, seq uint64) (int, error) {
	return unix.Openat(c.conn.FD, guard.VersionPath(step, seq), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// Fill implements [journal.Journal].
func (c *Client) Fill(fd int, step journal.StepID, seq uint64) error {
	return guard.Fill(fd, step, seq)
}

// OpenPooled implements [journal.Journal].
func (c *Client) OpenPooled(step journal.StepID, seq uint64) (index, blocks int, err error) {
	path := guard.VersionPath(step, seq)
	if index, err = unix.Openat(c.conn.FD, path+guard.IndexEnding, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return -1, -1, err
	}
	if blocks, err = unix.Openat(c.conn.FD, path+guard.PoolEnding, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		unix.Close(index)
		return -1, -1, err
	}
	return index, blocks, nil
}

// Return asks by a link, so that the kernel checks the caller's rights and tells watchers, as for any new name.
func (e mountEditor) Return(deleted *journal.Change, at disk.Place) error {
	return unix.Linkat(e.conn.FD, guard.VersionPath(deleted.Step, deleted.Seq), at.Dir, at.Name, 0)
}

// Expect implements [journal.Reviver].
func (e mountEditor) Expect(files []journal.Revival) error {
	return discard(callExpect.Call(e.conn, files))
}

// Revive implements [journal.Reviver].
func (mountEditor) Revive(at disk.Place) error { return guard.Revive(at) }
