//go:build linux

package service

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/internal/proc"
)

// detach unmounts, if the mount is still there and wanted gone once it is this process's
// turn. Lazily, it succeeds even if the mount is in use.
func detach(workspace string, lazily bool, wanted func() bool) error {
	// Unmounting goes by path. The second of two at once would take what lies beneath, such as the person's own volume.
	defer takeTurn(workspace)()
	own := mountAt(workspace)
	if own == nil || !wanted() {
		return nil
	}
	above, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Parent != own.ID || m.Mountpoint != workspace, false
	})
	if err == nil && len(above) > 0 && above[0].FSType != fsType {
		return fmt.Errorf("a %s file system is mounted over it, and must be unmounted first", above[0].FSType)
	}
	if os.Geteuid() == 0 {
		flags := unix.UMOUNT_NOFOLLOW
		if lazily {
			flags |= unix.MNT_DETACH
		}
		return unix.Unmount(workspace, flags)
	}
	helper, err := fusermount()
	if err != nil {
		return err
	}
	flags := "-u"
	if lazily {
		flags = "-uz"
	}
	command := exec.Command(helper, flags, "--", workspace)
	command.Dir, command.Env = "/", []string{"LC_ALL=C"}
	output, err := command.CombinedOutput()
	if strings.Contains(string(output), "busy") {
		return unix.EBUSY
	}
	if err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}

func always() bool { return true }

// Unmount ends the mount, and returns once the daemon has let go of the store. The calling process must not be
// inside the workspace. If only binds and watches need the mount, the daemon unmounts when they go, unless force is set.
func Unmount(workspace string, force bool) error {
	err := unmountUnless(workspace, force, func() bool { return false })
	if busy := (*BusyError)(nil); errors.As(err, &busy) && len(busy.Holders) > 0 && !slices.ContainsFunc(busy.Holders, func(p Process) bool { return p.Needs == "" }) {
		busy.Lingers = askToLinger(workspace, lingerRequest{Dismiss: true})
	}
	return err
}

// UnmountIfIdle unmounts a temporary mount that no session uses any more, or has the daemon do so when nothing else does.
func UnmountIfIdle(workspace string) error {
	inUse := func() bool {
		client, err := connect(workspace)
		if err != nil {
			return errors.Is(err, ErrNotMounted)
		}
		defer client.Close()
		return !client.Status.Temporary || len(client.Status.Sessions) > 0 || client.Status.Survivors
	}
	if inUse() {
		return nil
	}
	// A session that joins now holds the mount open, so the kernel settles the race.
	err := unmountUnless(workspace, false, inUse)
	if busy := (*BusyError)(nil); errors.As(err, &busy) {
		busy.Lingers = askToLinger(workspace, lingerRequest{})
	}
	return err
}

func askToLinger(workspace string, request lingerRequest) (agreed bool) {
	client, err := connect(workspace)
	if err != nil {
		return false
	}
	defer client.Close()
	return discard(callLinger.Call(client.conn, request)) == nil
}

func unmountUnless(workspace string, force bool, giveUp func() bool) error {
	// A command that is just passing through, or the kernel closing a dead process's files, soon lets go.
	const patience = 500 * time.Millisecond
	for began, delay := time.Now(), 2*time.Millisecond; ; delay *= 2 {
		var needing []Process
		if !force {
			needing = dependants(workspace, proc.All())
		}
		err := error(unix.EBUSY)
		if len(needing) == 0 {
			err = detach(workspace, false, func() bool { return !giveUp() })
		}
		switch {
		case err == nil || mountAt(workspace) == nil:
			awaitDaemonExit(workspace)
			return nil
		case !errors.Is(err, unix.EBUSY):
			return fmt.Errorf("cannot unmount %s: %w", workspace, err)
		case giveUp():
			return nil
		case time.Since(began) > patience:
			inside := slices.DeleteFunc(Holders(workspace), func(holder Process) bool {
				return slices.ContainsFunc(needing, func(p Process) bool { return p.PID == holder.PID })
			})
			return &BusyError{Holders: append(inside, needing...)}
		}
		time.Sleep(delay)
	}
}

func awaitDaemonExit(workspace string) {
	root, err := unix.Open(workspace, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(root)
	for began := time.Now(); time.Since(began) < daemonPatience && mountAt(workspace) == nil && daemonRuns(root); {
		time.Sleep(2 * time.Millisecond)
	}
}

// awaitDetach returns once a mount has left this mount namespace.
func awaitDetach(own *mountinfo.Info) {
	table, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		select {} // the kernel still ends the daemon with the last copy of the mount
	}
	defer unix.Close(table)
	for currentPath(own) != "" {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, -1)
	}
}

// currentPath returns where a mount is now, or "" if it is gone. Its path changes if a folder above it is renamed.
func currentPath(own *mountinfo.Info) string {
	if own == nil {
		return ""
	}
	found, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.ID != own.ID || !sameDevice(m, own), false })
	switch {
	case err != nil:
		return own.Mountpoint
	case len(found) == 0:
		return ""
	}
	return found[0].Mountpoint
}
