package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/proc"
)

// findFrozen returns the mount that one of the absolute paths leads into, if its daemon does not
// answer. The channel is closed if that ever does. If they lead into no mount, and yet this
// process is stuck in one, all mounts are asked.
func findFrozen(paths []string) (frozen string, answered <-chan struct{}) {
	mounted := All()
	inMount := func(path string) bool { return mountOnTheWay(path, mounted) != "" }
	if !slices.ContainsFunc(paths, inMount) && proc.StuckInFuse(time.Second) {
		paths = mounted
	}
	asked := map[string]bool{"": true}
	for _, path := range paths {
		if workspace := mountOnTheWay(path, mounted); !asked[workspace] {
			if answered, inTime := ask(workspace); !inTime {
				return workspace, answered
			}
			asked[workspace] = true
		}
	}
	return "", nil
}

func ask(workspace string) (_ <-chan struct{}, inTime bool) {
	const firstLook, patience = 500 * time.Millisecond, 5 * time.Second
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_ = ping(workspace)
	}()
	for _, wait := range []time.Duration{firstLook, patience - firstLook} {
		select {
		case <-answered:
			return answered, true
		case <-time.After(wait):
		}
		if _, stopped := daemonOf(workspace); stopped {
			break
		}
	}
	return answered, false
}

// ping makes the one request that the kernel never answers from a cache, and that waits for no lock or disk in the daemon.
func ping(workspace string) error { return unix.Statfs(workspace, new(unix.Statfs_t)) }

// IsDead reports whether the workspace has a mount whose daemon has died.
func IsDead(workspace string) bool { return IsMounted(workspace) && Disconnected(ping(workspace)) }

// Disconnected reports whether an error is that of a mount whose daemon has died.
func Disconnected(err error) bool {
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}

// mountOnTheWay follows an absolute path and its symlinks as far as the first mount, which it does not enter.
func mountOnTheWay(path string, mounted []string) string {
	const mostLinks = 40
	reached, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < mostLinks; {
		next := filepath.Join(reached, rest[0])
		if rest = rest[1:]; slices.Contains(mounted, next) {
			return next
		}
		target, err := os.Readlink(next)
		if err != nil {
			reached = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			reached = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return ""
}
