// Package layout is the one place that knows where a workspace's store is, and what lies in its folder. It
// hands out no store of another user or of a newer format, and one process at a time holds the lock.
package layout

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/policy"
)

// Format is the version of the store that this build writes.
const Format = 1

// These paths start at the workspace root.
const (
	Folder = policy.StoreFolder
	// LogPath is where the daemon reports trouble.
	LogPath = Folder + "/" + logFile
	// MountedMarker exists from `mount` to `unmount`.
	MountedMarker = Folder + "/mounted"
	// ExpiryStamp has the time of the last expiry.
	ExpiryStamp = Folder + "/expired"
)

const (
	formatFile    = "format"
	lockFile      = "lock"
	openMarker    = "open"    // exists from an open to a clean close
	holdMarker    = "holding" // exists while a hold is open
	journalFolder = "journal"
	logFile       = "daemon.log"
)

var (
	// ErrNoStore means that nothing was ever guarded in the workspace.
	ErrNoStore = errors.New("there is no history here")
	// ErrBusy means that another process has the store open.
	ErrBusy = errors.New("the store is in use")
)

// MayHold reports whether a workspace that is not mounted may have holds to resolve. It is cheaper than opening the store.
func MayHold(workspace string) bool {
	_, err := os.Lstat(filepath.Join(workspace, Folder, holdMarker))
	return err == nil
}

// A Dir is the open folder of a store.
type Dir struct {
	FD         int
	root, lock int
	hasFormat  bool
}

// Open finds the store of the real folder behind root, which must stay open as long. Unless it creates, it changes nothing.
func Open(root int, create bool) (*Dir, error) {
	fd, err := enter(root, create)
	if err != nil {
		return nil, err
	}
	d := &Dir{FD: fd, root: root, lock: -1}
	if err = checkOwner(fd); err == nil {
		d.hasFormat, err = checkFormat(d.path(""))
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func enter(root int, create bool) (int, error) {
	store, err := disk.OpenFolder(root, Folder)
	if errors.Is(err, unix.ENOENT) {
		if !create {
			return -1, ErrNoStore
		}
		for _, folder := range []string{policy.StoreName, Folder} {
			if err := unix.Mkdirat(root, folder, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
				return -1, fmt.Errorf("cannot make %s: %w; guardfs needs to write in the workspace", folder, err)
			}
		}
		store, err = disk.OpenFolder(root, Folder)
	}
	if errors.Is(err, unix.ENOTDIR) {
		err = text.Hint(fmt.Errorf("%s is a file or a symlink, not a guardfs store", Folder), "move it out of the way")
	} else if errors.Is(err, unix.EACCES) {
		err = text.Hint(fmt.Errorf("%s belongs to another user", policy.StoreName), "run guardfs as that user")
	}
	return store, err
}

// Close gives up the lock too.
func (d *Dir) Close() {
	unix.Close(d.FD)
	unix.Close(d.lock)
}

// path reaches into the store through its descriptor, and so beneath any mount.
func (d *Dir) path(name string) string { return filepath.Join(disk.FDPath(d.FD), name) }

// Journal returns the path of the database.
func (d *Dir) Journal() string { return d.path(journalFolder) }

// Lock takes the store, by [unix.LOCK_EX] or [unix.LOCK_SH], or fails with [ErrBusy]. Only one that writes makes the lock's file.
func (d *Dir) Lock(how int, writes bool) (err error) {
	flags := unix.O_RDONLY | unix.O_NONBLOCK
	if writes {
		flags = unix.O_RDWR | unix.O_CREAT
	}
	if d.lock, err = unix.Openat(d.FD, lockFile, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600); err != nil {
		return err
	}
	if err = unix.Flock(d.lock, how|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return ErrBusy
	}
	return err
}

// Prepare writes the format if that is new, and hides the store from git: if it is to last, in git's own folder too.
func (d *Dir) Prepare(toLast bool) error {
	if !d.hasFormat {
		if err := writeFormat(d.path("")); err != nil {
			return err
		}
	}
	if workspace, err := os.OpenRoot(disk.FDPath(d.root)); err == nil {
		defer workspace.Close()
		if hideFromGit(workspace); toLast {
			excludeFromGit(workspace)
		}
	}
	return nil
}

// MarkOpen reports whether the last process left the mark there, and so crashed.
func (d *Dir) MarkOpen() (crashed bool, err error) {
	marker, err := unix.Openat(d.FD, openMarker, unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.EEXIST) {
		return true, nil
	}
	unix.Close(marker)
	return false, err
}

// IsMarkedOpen is [Dir.MarkOpen] for one who may not write.
func (d *Dir) IsMarkedOpen() bool {
	_, err := disk.StatAt(d.FD, openMarker)
	return err == nil
}

// MarkClosed says that the next process has nothing to repair.
func (d *Dir) MarkClosed() error { return unix.Unlinkat(d.FD, openMarker, 0) }

// MarkHolding sets what [MayHold] says, if it can. Without the mark, holds are merely resolved later.
func (d *Dir) MarkHolding(holding bool) {
	if !holding {
		_ = unix.Unlinkat(d.FD, holdMarker, 0)
	} else if marker, err := unix.Openat(d.FD, holdMarker, unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == nil {
		unix.Close(marker)
	}
}

// OpenLog opens the daemon's log for appending, and starts it afresh if it has grown large.
func (d *Dir) OpenLog() (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND | unix.O_NOFOLLOW
	if info, err := os.Stat(d.path(logFile)); err == nil && info.Size() > 1<<20 {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(d.path(logFile), flags, 0o600)
}

// ClearLog empties the daemon's log, if there is one.
func (d *Dir) ClearLog() {
	if log, err := unix.Openat(d.FD, logFile, unix.O_WRONLY|unix.O_TRUNC|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		unix.Close(log)
	}
}

// checkOwner keeps root from leaving files in a user's store that the user could not open.
func checkOwner(store int) error {
	stat, err := disk.StatFD(store)
	if err == nil && int(stat.UID) != os.Geteuid() {
		return text.Hint(fmt.Errorf("%s belongs to user %d", policy.StoreName, stat.UID), "run guardfs as that user, or hand it over with chown -R")
	}
	return err
}

// CheckPrivate gives the store its mode back if a copy has lost it. Git loses it
// too, and a store that came with a clone is someone else's say in what an undo writes.
func (d *Dir) CheckPrivate() error {
	if stat, err := disk.StatAt(d.root, policy.StoreName); err != nil || stat.Perm()&0o077 == 0 {
		return err
	}
	if index, err := disk.OpenPath(d.root, ".git/index"); err == nil {
		defer unix.Close(index)
		if bytes.Contains(disk.ReadWhole(index, disk.MaxGitIndex), []byte(Folder+"/")) {
			return fmt.Errorf("git tracks %[1]s, so it came with a clone and is not your history; remove it with `git rm -r %[1]s`", policy.StoreName)
		}
	}
	_ = unix.Fchmodat(d.root, policy.StoreName, 0o700, 0) // some file systems have no modes
	return nil
}

// checkFormat changes nothing. It reports whether the store has its format file yet.
func checkFormat(dir string) (bool, error) {
	info, err := os.Lstat(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var content []byte
	if err == nil && info.Mode().IsRegular() && info.Size() < 32 {
		content, err = os.ReadFile(filepath.Join(dir, formatFile))
	}
	if err != nil {
		return false, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(content)))
	if err != nil || format < 1 {
		return true, text.Hint(fmt.Errorf("%s/%s does not hold a format number", Folder, formatFile), "if this guardfs made the store, write %d there", Format)
	}
	if format > Format {
		return true, text.Hint(fmt.Errorf("the store has format %d, and this guardfs knows up to %d", format, Format), "use a newer guardfs (nothing was changed)")
	}
	return true, nil
}

func writeFormat(dir string) error {
	temporary := filepath.Join(dir, formatFile+".new")
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, Format)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, filepath.Join(dir, formatFile))
}
