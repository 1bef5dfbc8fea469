package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
)

// Find returns the workspace of dir, which is absolute and free of symlinks:
// the mount that holds it, else the nearest folder with a store, else with
// .git, else dir itself. It never picks / or the home folder by itself.
func Find(dir string) (string, error) {
	if above := MountAbove(dir); above != "" {
		return above, nil
	}
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	tooBroad := func(dir string) bool { return dir == "/" || dir == home }
	nearest := func(marker string) string {
		for at := dir; ; at = filepath.Dir(at) {
			if _, err := os.Lstat(filepath.Join(at, marker)); err == nil {
				return at
			}
			if at == "/" {
				return ""
			}
		}
	}
	store, repository := nearest(policy.StoreName), nearest(".git")
	if tooBroad(repository) {
		repository = ""
	}
	switch {
	// A store in the home folder means that it was named once. That does not make it every project's.
	case store != "" && (!tooBroad(store) || repository == ""):
		return store, nil
	case repository != "":
		return repository, nil
	case tooBroad(dir):
		return "", fmt.Errorf("%s is too broad to be taken for a workspace; go to a project folder, or name it: guardfs mount DIR", dir)
	}
	return dir, nil
}

// Notify receives what a person should know although nothing failed.
type Notify func(message string)

// Open returns the workspace's history, mounted or not. It clears a stale
// mount away, and waits its turn if another command has the store.
func Open(workspace string, options journal.Options, notify Notify) (journal.Journal, error) {
	for {
		client, err := Connect(workspace, notify)
		if err == nil {
			return client, nil
		}
		if !errors.Is(err, ErrNotMounted) {
			return nil, err
		}
		store, err := openStore(workspace, options, true, notify)
		if err == nil {
			return store, nil
		}
		if !errors.Is(err, errMounted) {
			return nil, err
		}
	}
}

// TryOpen is [Open] for a caller that would rather go without than wait, or clear a stale mount away.
func TryOpen(workspace string) (journal.Journal, error) {
	client, err := Reach(workspace)
	if err == nil {
		return client, nil
	}
	if !errors.Is(err, ErrNotMounted) {
		return nil, err
	}
	store, err := openStore(workspace, journal.Options{}, false, nil)
	if err != nil {
		return nil, err
	}
	return store, nil
}

var errMounted = errors.New("the workspace is mounted already")

// A daemon takes this long at most between taking the store and mounting, or
// unmounting and letting go, unless it has a crash to recover from.
const daemonPatience = 8 * time.Second

// stoppedPatience is how often a command that waits for another looks whether that has been stopped.
const stoppedPatience = 2 * time.Second

// openStore opens the store in the real folder. It gives up if a mount appears, and unless it waits, if the store is busy.
func openStore(workspace string, options journal.Options, waits bool, notify Notify) (*journal.Store, error) {
	// While this descriptor is open, a mount that it may lead into cannot go unnoticed.
	root, err := unix.Open(workspace, disk.AsFolder, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", workspace, err)
	}
	defer unix.Close(root)
	lastLook, lastNoDaemon, told := time.Now(), time.Now(), false
	for delay := time.Millisecond; !isMounted(workspace); delay = min(2*delay, 20*time.Millisecond) {
		store, err := journal.Open(root, options)
		if !waits || !errors.Is(err, journal.ErrBusy) {
			return store, err
		}
		if !daemonRuns(root) {
			lastNoDaemon = time.Now()
		} else if time.Since(lastNoDaemon) > daemonPatience {
			return nil, errors.New("a guardfs daemon has this workspace, but its mount is not visible here: " +
				"it is in another mount namespace; work there, or `guardfs unmount` it there")
		}
		if time.Since(lastLook) > stoppedPatience {
			if holder, found := stoppedStoreHolder(workspace); found {
				return nil, &StoppedError{holder.PID}
			}
			if !told {
				notify("waiting for another guardfs command to finish with this workspace")
			}
			lastLook, told = time.Now(), true
		}
		time.Sleep(delay)
	}
	return nil, errMounted
}

// daemonRuns reports whether a daemon holds the lock that it takes on its log.
func daemonRuns(root int) bool {
	log, err := unix.Openat(root, journal.LogPath, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(log)
	return errors.Is(unix.Flock(log, unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}
