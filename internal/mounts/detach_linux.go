package mounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Detach unmounts, if the mount is still there and wanted gone once it is this process's
// turn. Lazily, it succeeds even if the mount is in use.
func Detach(workspace string, lazily bool, wanted func() bool) error {
	// Unmounting goes by path. The second of two at once would take what lies beneath, such as the person's own volume.
	defer TakeTurn(workspace)()
	own := At(workspace)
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

// TakeTurn keeps others from deciding whether the workspace stays mounted, until the returned function is called.
// It locks the folder above, and goes on without if it may not read that, or some other program keeps it locked.
func TakeTurn(workspace string) (done func()) {
	const patience = 8 * time.Second
	fd, err := unix.Open(filepath.Dir(workspace), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return func() {}
	}
	for began := time.Now(); time.Since(began) < patience && errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); {
		time.Sleep(time.Millisecond)
	}
	return func() { unix.Close(fd) }
}

// AwaitDetach returns once a mount has left this mount namespace.
func AwaitDetach(own *mountinfo.Info) {
	table, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		select {} // the kernel still ends the daemon with the last copy of the mount
	}
	defer unix.Close(table)
	for CurrentPath(own) != "" {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, -1)
	}
}

// CurrentPath returns where a mount is now, or "" if it is gone. Its path changes if a folder above it is renamed.
func CurrentPath(own *mountinfo.Info) string {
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
