package mounts

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/text"
)

// CheckMountable says what stands in the way of mounting the workspace, and how to fix it.
func CheckMountable(workspace string) error {
	for _, m := range listed() {
		if m.Mountpoint != workspace && (disk.Within(m.Mountpoint, workspace) || disk.Within(workspace, m.Mountpoint)) {
			return fmt.Errorf("%s is mounted, and one workspace cannot be mounted inside another; use that one, or `guardfs unmount` it first", m.Mountpoint)
		}
	}
	if workspace == "/" {
		return errors.New("a mount over / would guard nothing, since no process would enter it; name a folder below it")
	}
	_, err := tryDevice()
	if err == nil && os.Geteuid() != 0 {
		_, err = fusermount()
	}
	return err
}

// CheckDevice says why this process cannot reach the kernel's FUSE, and how to fix that.
func CheckDevice() error {
	isDevice, err := tryDevice()
	if err == nil && !isDevice {
		return text.Hint(errors.New("/dev/fuse is not the FUSE device, so something hides it"), "leave the sandbox, or start the container with --device /dev/fuse --cap-add SYS_ADMIN")
	}
	return err
}

// devicePath is where the kernel's FUSE device is.
const devicePath = "/dev/fuse"

// IsDevice reports whether fd is a descriptor of that device.
func IsDevice(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(10, 229)
}

func tryDevice() (isDevice bool, err error) {
	fd, err := unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EACCES) && unix.Access(devicePath, unix.R_OK|unix.W_OK) == nil:
		return false, text.Hint(errors.New("a sandbox, such as that of `guardfs run --confine`, keeps this process from mounting"), "mount the workspace from outside it")
	case errors.Is(err, unix.EACCES):
		return false, text.Hint(errors.New("this user may not open /dev/fuse"), "give it its usual mode: sudo chmod 666 /dev/fuse")
	case err != nil:
		return false, text.Hint(fmt.Errorf("cannot open /dev/fuse: %w", err), "load the module with `sudo modprobe fuse`, or start the container with --device /dev/fuse --cap-add SYS_ADMIN")
	}
	defer unix.Close(fd)
	return IsDevice(fd), nil
}

// CheckHelper returns the path of fusermount3, or says why it could not mount for an ordinary user, and how to fix that.
func CheckHelper() (path string, err error) {
	if path, err = fusermount(); err != nil {
		return "", err
	}
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if err := errors.Join(unix.Stat(path, &stat), unix.Statfs(path, &volume)); err != nil {
		return "", text.Hint(fmt.Errorf("cannot examine %s: %w", path, err), "reinstall the fuse3 package")
	}
	capabilities, _ := unix.Getxattr(path, "security.capability", nil)
	noNewPrivileges, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	switch {
	case capabilities <= 0 && stat.Mode&unix.S_ISUID == 0:
		return "", text.Hint(fmt.Errorf("%s is not setuid root", path), "reinstall the fuse3 package (Debian, Ubuntu: sudo apt install --reinstall fuse3), and see that no other copy comes first on PATH")
	case volume.Flags&unix.ST_NOSUID != 0:
		return "", text.Hint(fmt.Errorf("%s is on a file system that is mounted nosuid", path), "leave the sandbox, or put the system's copy first on PATH")
	case noNewPrivileges == 1 && os.Geteuid() != 0:
		return "", text.Hint(fmt.Errorf("%s cannot become root, since this process may gain no privileges", path), "mount from outside the sandbox, or drop NoNewPrivileges= from the systemd unit")
	case capabilities <= 0 && stat.Uid != 0:
		return "", text.Hint(fmt.Errorf("%s does not belong to root here, as happens in a user namespace", path), "mount from outside the sandbox, or reinstall the fuse3 package")
	}
	return path, nil
}

// ErrOthersForbidden means that the machine lets an ordinary user's mount admit nobody else, not even root.
var ErrOthersForbidden = errors.New("/etc/fuse.conf lacks user_allow_other")

// CheckAllowOther says why this user's mounts cannot admit other users.
func CheckAllowOther() error {
	if os.Geteuid() == 0 {
		return nil
	}
	settings, err := os.ReadFile("/etc/fuse.conf")
	if os.IsPermission(err) {
		return err
	}
	for line := range strings.Lines(string(settings)) {
		// fusermount3 passes over a last line that has no newline.
		if setting, _, _ := strings.Cut(line, "#"); strings.TrimSpace(setting) == "user_allow_other" && strings.HasSuffix(line, "\n") {
			return nil
		}
	}
	return ErrOthersForbidden
}

func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", text.Hint(errors.New("fusermount3 is missing, and only root can mount without it"), "install the fuse3 package (Debian, Ubuntu: sudo apt install fuse3)")
}

// ExplainFailure adds the likely remedy to the error of a mount that was refused.
func ExplainFailure(workspace string, allowOther bool, err error) error {
	fix := "you must be able to write in the folder, and fusermount3 must be setuid root and not held back by a sandbox or AppArmor"
	switch {
	case os.Geteuid() == 0:
		fix = "in a container, add --device /dev/fuse --cap-add SYS_ADMIN"
	case allowOther:
		fix = "--allow-other needs the line user_allow_other in /etc/fuse.conf"
	}
	return fmt.Errorf("cannot mount %s: %s; %s", workspace, strings.TrimSpace(err.Error()), fix)
}
