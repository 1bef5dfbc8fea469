package fusefs

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/proc"
	"guardfs/journal"
)

// Reach is [Connect], but leaves a stale mount as it is and returns [ErrStale].
func Reach(workspace string) (*Client, error) {
	client, err := connect(workspace)
	if disconnected(err) {
		return nil, ErrStale
	}
	return client, err
}

// Mounted returns the workspaces that have a mount, live or not. It touches none of them.
func Mounted() (workspaces []string) {
	for _, m := range mounts() {
		workspaces = append(workspaces, m.Mountpoint)
	}
	slices.Sort(workspaces)
	return slices.Compact(workspaces)
}

// DaemonOf finds a workspace's daemon without asking it, by the log that it holds open. The pid is 0 if none shows.
func DaemonOf(workspace string) (pid int, stopped bool) {
	for _, stat := range proc.All() {
		hasLog, hasDevice := false, false
		for _, target := range proc.OpenFiles(stat.PID) {
			hasLog, hasDevice = hasLog || target == workspace+"/"+journal.LogPath, hasDevice || target == devicePath
		}
		if hasLog && hasDevice {
			return stat.PID, stat.State == 'T'
		}
	}
	return 0, false
}

// Awaits reports whether a process is the one that started the session's `guardfs run`, and so only waits.
func (s LiveSession) Awaits(pid int) bool {
	runner, ok := proc.Read(s.PID)
	return ok && runner.Parent == pid
}

const devicePath = "/dev/fuse"

// CheckDevice is the part of [CheckMountable] that concerns the kernel.
func CheckDevice() error {
	// No workspace lies inside or around this path, which leaves the device and the helper to object.
	err := CheckMountable(devicePath)
	if _, noHelper := fusermount(); err != nil && (noHelper == nil || err.Error() != noHelper.Error()) {
		return err
	}
	var stat unix.Stat_t
	if unix.Stat(devicePath, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != unix.Mkdev(10, 229) {
		return errors.New("/dev/fuse is not the FUSE device, so something hides it; leave the sandbox, or start the container with --device /dev/fuse --cap-add SYS_ADMIN")
	}
	return nil
}

// CheckHelper returns the path of fusermount3, or says why it could not mount for an ordinary user, and how to fix that.
func CheckHelper() (path string, err error) {
	if path, err = fusermount(); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if err := errors.Join(unix.Stat(path, &stat), unix.Statfs(path, &volume)); err != nil {
		return "", fmt.Errorf("cannot examine %s: %w; reinstall the fuse3 package", path, err)
	}
	capabilities, _ := unix.Getxattr(path, "security.capability", nil)
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	switch {
	case capabilities <= 0 && stat.Mode&unix.S_ISUID == 0:
		return "", fmt.Errorf("%s is not setuid root; reinstall the fuse3 package (Debian, Ubuntu: sudo apt install --reinstall fuse3), and see that no other copy comes first on PATH", path)
	case volume.Flags&unix.ST_NOSUID != 0:
		return "", fmt.Errorf("%s is on a file system that is mounted nosuid; leave the sandbox, or put the system's copy first on PATH", path)
	case noNewPrivileges == 1 && os.Geteuid() != 0:
		return "", fmt.Errorf("%s cannot become root, since this process may gain no privileges; mount from outside the sandbox, or drop NoNewPrivileges= from the systemd unit", path)
	case capabilities <= 0 && stat.Uid != 0:
		return "", fmt.Errorf("%s does not belong to root here, as happens in a user namespace; mount from outside the sandbox, or reinstall the fuse3 package", path)
	}
	return path, nil
}
