//go:build linux

package service

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/fusefs"
	"guardfs/fusefs/control"
	"guardfs/fusefs/device"
	"guardfs/fusefs/echo"
	"guardfs/internal/caller"
	"guardfs/internal/sandbox/supervise"
	"guardfs/journal"
	"guardfs/policy"
)

// expiryInterval is how often a mount applies the retention limits, besides when it starts.
const expiryInterval = time.Hour

type daemon struct {
	workspace string
	options   MountOptions
	temporary atomic.Bool
	lingering lingering
	entry     atomic.Pointer[mountinfo.Info] // its line in the mount table
	store     *journal.Store
	callers   *caller.Tracker
	control   *control.Server
	fs        *fusefs.FS
}

// Serve mounts the workspace and answers for it until it is unmounted. It needs
// a process of its own: it clears the umask, leaves the working directory, and
// must never start a program inside the mount.
func Serve(workspace string, options MountOptions, notify Notify) (err error) {
	if options.Background {
		closeInherited()
	}
	if err := errors.Join(os.Chdir("/"), CheckMountable(workspace)); err != nil {
		return err
	}
	unix.Umask(0)
	boundGarbage()
	effective, err := policy.Load(workspace)
	if err != nil {
		return err
	}
	d := &daemon{workspace: workspace, options: options, control: &control.Server{Sentinels: sentinels}}
	d.temporary.Store(options.Temporary)
	if d.store, err = OpenStore(workspace, journal.Options{Create: true}, true, notify); err != nil {
		if options.Background && errors.Is(err, ErrMounted) {
			return reportReady(nil) // another daemon won the race, which serves as well
		}
		return err
	}
	// The lock on the log outlives the store's, so whoever waits for it finds the store free.
	logFile, err := d.store.OpenLog()
	if err != nil {
		return errors.Join(err, d.store.Close())
	}
	defer logFile.Close()
	defer func() { err = errors.Join(err, d.store.Close()) }()
	if err := unix.Flock(int(logFile.Fd()), unix.LOCK_EX); err != nil {
		return err
	}

	stop := make(chan os.Signal, 1)
	supervise.Catch(stop, unix.SIGINT, unix.SIGHUP)
	signal.Notify(stop, unix.SIGTERM)
	signal.Ignore(unix.SIGPIPE, unix.SIGXFSZ)
	server, err := d.mount(effective)
	if err != nil {
		return err
	}
	if d.entry.Store(mountAt(workspace)); !options.Temporary {
		d.setTemporary(false)
	}
	unmounted := make(chan struct{})
	go func() {
		defer close(unmounted)
		server.Serve()
	}()
	if options.Background {
		_ = reportReady(logFile) // with nobody listening, the mount is still good
	} else {
		notify("guarding " + workspace + "; Ctrl-C unmounts")
	}
	if err := d.run(stop, unmounted, effective); err != nil {
		return err
	}
	// The kernel also ends the connection on an abort, which leaves a dead mount.
	if !d.temporary.Load() && d.mountpoint() == "" {
		unmarkStanding(d.store.Root())
	}
	return nil
}

func (d *daemon) mountpoint() string { return currentPath(d.entry.Load()) }

func (d *daemon) newEcho() *echo.Echo {
	return &echo.Echo{
		HelperArgs: d.options.EchoArgs,
		Watched:    func() bool { return isWatched(d.mountpoint()) },
		Mount:      func() (string, uint64) { return d.mountpoint(), deviceOf(d.entry.Load()) },
	}
}

// Echo is what the program does when it is run with [MountOptions.EchoArgs].
func Echo() error { return echo.Touch(os.Stdin) }

func (d *daemon) setTemporary(temporary bool) {
	if d.temporary.Store(temporary); temporary {
		unmarkStanding(d.store.Root())
	} else {
		markStanding(d.store.Root(), d.options)
	}
}

func (d *daemon) mount(effective *policy.Policy) (*device.Device, error) {
	var err error
	if d.callers, err = caller.New(d.store, d.workspace, effective); err != nil {
		return nil, err
	}
	_ = d.store.ResolveHolds() // they stay as they are
	var past Past
	if d.options.Past != nil {
		past = d.options.Past.PastOf(d.store)
	}
	echoes := d.newEcho()
	d.fs, err = fusefs.New(fusefs.Config{
		Workspace: d.workspace, Store: d.store, Callers: d.callers, Control: d.control, Past: past, Beneath: echoes.Changed,
		ServeOpen:   os.Getenv("GUARDFS_SERVE_OPEN") == "1",
		NoWatch:     os.Getenv("GUARDFS_NO_WATCH") == "1",
		Descriptors: cachedDescriptors(),
	})
	if err != nil {
		return nil, err
	}
	d.serveHistory()
	d.serveRecovery()
	d.serveUpkeep()
	d.serveSessions()
	d.serveHooks()
	server, err := device.Mount(echoes.Wrap(d.fs.WithGuests(d.options.AllowOther)), d.workspace, &fuse.MountOptions{
		Name: "guardfs", FsName: "guardfs",
		Options:           append(inheritedFlags(d.store.Root()), "default_permissions"),
		AllowOther:        d.options.AllowOther || CheckAllowOther() == nil,
		Debug:             os.Getenv("GUARDFS_TRACE") == "1",
		DirectMountStrict: os.Geteuid() == 0,
		MaxWrite:          1 << 20, MaxBackground: 32,
		EnableSymlinkCaching: true, EnableAcl: true,
		ExtraCapabilities:    fuse.CAP_DONT_MASK,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH, // the daemon would see no writes
	})
	if err != nil {
		return nil, explainMountFailure(d.workspace, d.options, err)
	}
	return server, nil
}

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

func cachedDescriptors() int {
	if count, err := strconv.Atoi(os.Getenv("GUARDFS_DESCRIPTORS")); err == nil && count > 0 {
		return count
	}
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur/4, 2048))
}

func (d *daemon) run(stop <-chan os.Signal, unmounted <-chan struct{}, effective *policy.Policy) error {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	detached := make(chan struct{})
	go func() {
		awaitDetach(d.entry.Load())
		close(detached)
	}()
	for {
		d.expire(effective.Retention)
		select {
		case <-ticker.C:
		case <-unmounted:
			d.fs.Freeze()
			return nil
		case <-detached:
			// A bind, or the copy in any mount namespace made since we started,
			// would keep this process, and its lock on the store, for as long as it lasts.
			d.fs.Freeze()
			return nil
		case <-stop:
			return d.stop()
		}
	}
}

func (d *daemon) expire(retention policy.Retention) {
	reclaimed, err := d.destroy(false, func() (journal.Reclaimed, error) {
		return d.store.Expire(context.Background(), journal.ExpireBy(retention))
	})
	if err != nil {
		log.Printf("expiring old steps: %v", err)
	} else if reclaimed.Held > retention.MaxBytes {
		log.Printf("the quarantine holds %d bytes, over its quota of %d, and nothing more may expire", reclaimed.Held, retention.MaxBytes)
	}
}

// stop ends the mount on a signal, although it may be in use.
func (d *daemon) stop() error {
	defer d.fs.Freeze()
	if sessions := d.callers.Sessions(); len(sessions) > 0 {
		// Detaching would let their commands reach the real folder. A dead mount fails closed.
		return fmt.Errorf("stopped by a signal during session %s", sessions[0].ID)
	}
	return detach(d.workspace, true, always)
}
