package main

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
)

// examineWorkspace never opens the store for itself, since that writes to it.
func (in *invocation) examineWorkspace() []diagnosis {
	var err error
	if in.workspace, err = workspace.Find(in.dir); err != nil {
		none := diagnosis{Check: "workspace"}.is(skipped, "%s is no workspace; run this in a project to check that too", text.Quote(in.dir))
		return append([]diagnosis{none, examineSpace(in.dir)}, examineHooks("", nil)...)
	}
	state, fired := in.examineHistory()
	return append([]diagnosis{state, examineSpace(in.workspace)}, examineHooks(in.workspace, fired)...)
}

// examineUnreachable is for a caller whose workspace lies behind a mount that does not answer.
func examineUnreachable() []diagnosis {
	const why = "the mount has to answer first"
	return append([]diagnosis{diagnosis{Check: "workspace"}.is(skipped, why), diagnosis{Check: "space"}.is(skipped, why)}, examineHooks("", nil)...)
}

// examineHistory also says when each agent's hook last fired, or returns nil if that cannot be told.
func (in *invocation) examineHistory() (diagnosis, map[string]disk.Time) {
	d, name := diagnosis{Check: "workspace", Subject: in.workspace}, text.Quote(in.workspace)
	seeLog := "`" + in.again("log") + "` shows what can be brought back"
	if client, err := service.Reach(in.workspace); err == nil {
		defer client.Close()
		fired, err := client.LastHookTimes()
		if err != nil {
			return d.is(unhealthy, "%s is mounted, but its history cannot be read: %v", name, err).fixedBy("guardfs unmount, then guardfs fsck --repair"), nil
		}
		return d.is(healthy, "%s is guarded; %s", name, seeLog), fired
	}
	switch fired, err := journal.PeekHookTimes(in.workspace); {
	case errors.Is(err, journal.ErrNoStore):
		d = d.is(optional, "%s has not been guarded yet, so nothing in it is kept", name).fixedBy("start your agent or shell with `guardfs run -- COMMAND`")
		if errors.Is(unix.Access(in.workspace, unix.W_OK), unix.EROFS) {
			d = d.fixedBy("it is read-only, and guardfs keeps its history in %s; use a folder that you can write in", policy.StoreName)
		}
		return d, map[string]disk.Time{}
	case err == nil, errors.Is(err, journal.ErrBusy):
		return d.is(healthy, "%s has a history, and is not mounted now; %s", name, seeLog), fired
	case errors.Is(err, journal.ErrDamaged):
		return d.is(unhealthy, "the journal of %s cannot be read; the kept files are not affected", name).fixedBy("%s", in.again("fsck --repair")), nil
	default:
		if d = d.because(unhealthy, err); d.Fix == "" {
			d = d.fixedBy("see that you may read %s", text.Quote(filepath.Join(in.workspace, policy.StoreName)))
		}
		return d, nil
	}
}

// leastSpace is about what a new store takes, with the smallest reserve.
const leastSpace = 8 << 20

func examineSpace(dir string) diagnosis {
	d := diagnosis{Check: "space", Subject: dir}
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil || volume.Blocks == 0 {
		return d.is(skipped, "the file system of %s does not say how much is free", text.Quote(dir))
	}
	free := int64(volume.Bavail) * blockSize(&volume)
	d = d.is(healthy, "%s free on the disk of %s", text.Size(free), text.Quote(dir))
	switch {
	case volume.Files > 0 && volume.Ffree == 0:
		d = d.is(unhealthy, "the disk of %s has no inodes left, so nothing more can be kept", text.Quote(dir))
	case free < leastSpace:
		d = d.is(unhealthy, "only %s; an overwrite that cannot be kept is refused", d.Detail)
	case free < workspace.LowSpace:
		d = d.is(doubtful, "only %s; an overwrite that cannot be kept is refused", d.Detail)
	default:
		return d
	}
	if _, err := os.Lstat(filepath.Join(dir, policy.StoreName)); err != nil {
		return d.fixedBy("free some space on that disk")
	}
	return d.fixedBy("free some space on that disk; once you have restored what you need, `guardfs gc --older-than AGE` gives up old history")
}
