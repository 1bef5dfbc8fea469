//go:build linux

package fusefs

import (
	"os"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/device"
	"guardfs/fusefs/internal/echo"
	"guardfs/internal/mounts"
)

// Mount covers the workspace. Requests wait for [FS.Serve].
func Mount(config Config) (*FS, error) {
	fs, err := newFS(config)
	if err != nil {
		return nil, err
	}
	fs.echo = &echo.Echo{
		HelperArgs: config.EchoArgs,
		Watched:    func() bool { return mounts.IsWatched(fs.Mountpoint()) },
		Mount:      func() (string, uint64) { return fs.Mountpoint(), mounts.Device(fs.entry.Load()) },
	}
	fs.kernel, err = device.Mount(fs.echo.Wrap(fs.withGuests(config.AllowOther)), config.Workspace, &fuse.MountOptions{
		Name: "guardfs", FsName: "guardfs",
		Options:           append(inheritedFlags(config.Store.Root()), "default_permissions"),
		AllowOther:        config.AllowOther || mounts.CheckAllowOther() == nil,
		Debug:             os.Getenv("GUARDFS_TRACE") == "1",
		DirectMountStrict: os.Geteuid() == 0,
		MaxWrite:          1 << 20, MaxBackground: 32,
		EnableSymlinkCaching: true, EnableAcl: true,
		ExtraCapabilities:    fuse.CAP_DONT_MASK,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH, // the daemon would see no writes
	})
	if err != nil {
		return nil, mounts.ExplainFailure(config.Workspace, config.AllowOther, err)
	}
	fs.entry.Store(mounts.At(config.Workspace))
	return fs, nil
}

// Serve answers the kernel until it ends the connection.
func (fs *FS) Serve() { fs.kernel.Serve() }

// Mountpoint returns where the mount is now, or "" if it is gone.
func (fs *FS) Mountpoint() string { return mounts.CurrentPath(fs.entry.Load()) }

// AwaitDetach returns once the mount has left this mount namespace.
func (fs *FS) AwaitDetach() { mounts.AwaitDetach(fs.entry.Load()) }

// Echo is what the program must do when it is run with [Config.EchoArgs].
func Echo() error { return echo.Touch(os.Stdin) }

// inheritedFlags makes the mount as strict as the real file system, and for root no stricter.
func inheritedFlags(root int) (flags []string) {
	var stat unix.Statfs_t
	if unix.Fstatfs(root, &stat) != nil {
		return nil
	}
	if stat.Flags&unix.ST_NOEXEC != 0 {
		flags = append(flags, "noexec")
	}
	if os.Geteuid() == 0 && stat.Flags&unix.ST_NOSUID == 0 {
		flags = append(flags, "suid")
	}
	if os.Geteuid() == 0 && stat.Flags&unix.ST_NODEV == 0 {
		flags = append(flags, "dev")
	}
	return flags
}

// cachedDescriptors is how many idle descriptors are kept open.
func cachedDescriptors() int {
	if count, err := strconv.Atoi(os.Getenv("GUARDFS_DESCRIPTORS")); err == nil && count > 0 {
		return count
	}
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur/4, 2048))
}
