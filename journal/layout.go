package journal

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
	"guardfs/policy"
)

// Format is the version of the store that this build writes.
const Format = 1

// The names inside the store's folder, which is policy.StoreName/storeFolder.
const (
	storeFolder   = "store"
	formatFile    = "format"
	lockFile      = "lock"
	openMarker    = "open"    // exists from Open to a clean Close
	holdMarker    = "holding" // exists while a hold is open
	journalFolder = "journal"
	logFile       = "daemon.log"
)

// LogPath is where the daemon reports trouble, from the workspace root.
const LogPath = policy.StoreName + "/" + storeFolder + "/" + logFile

// ErrNoStore means that nothing was ever guarded in the workspace.
var ErrNoStore = errors.New("there is no history here")

// openLayout returns the descriptor of the store's folder.
func openLayout(root int, create bool) (int, error) {
	const path = policy.StoreName + "/" + storeFolder
	store, err := disk.OpenFolder(root, path)
	if errors.Is(err, unix.ENOENT) {
		if !create {
			return -1, ErrNoStore
		}
		for _, folder := range []string{policy.StoreName, path} {
			if err := unix.Mkdirat(root, folder, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
				return -1, fmt.Errorf("cannot make %s: %w; guardfs needs to write in the workspace", folder, err)
			}
		}
		store, err = disk.OpenFolder(root, path)
	}
	if errors.Is(err, unix.ENOTDIR) {
		return -1, fmt.Errorf("%s is a file or a symlink, not a guardfs store; move it out of the way", path)
	}
	if err == nil {
		if err = checkOwner(store); err != nil {
			unix.Close(store)
		}
	} else if errors.Is(err, unix.EACCES) {
		err = fmt.Errorf("%s belongs to another user; run guardfs as that user", policy.StoreName)
	}
	return store, err
}

// checkOwner keeps root from leaving files in a user's store that the user could not open.
func checkOwner(store int) error {
	stat, err := disk.StatFD(store)
	if err == nil && int(stat.UID) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d; run guardfs as that user, or hand it over with chown -R", policy.StoreName, stat.UID)
	}
	return err
}

// checkPrivate gives the store its mode back if a copy has lost it. Git loses it
// too, and a store that came with a clone is someone else's say in what an undo writes.
func checkPrivate(root int) error {
	if stat, err := disk.StatAt(root, policy.StoreName); err != nil || stat.Perm()&0o077 == 0 {
		return err
	}
	if index, err := disk.OpenPath(root, ".git/index"); err == nil {
		defer unix.Close(index)
		if bytes.Contains(readIndex(index), []byte(policy.StoreName+"/"+storeFolder+"/")) {
			return fmt.Errorf("git tracks %[1]s, so it came with a clone and is not your history; remove it with `git rm -r %[1]s`", policy.StoreName)
		}
	}
	_ = unix.Fchmodat(root, policy.StoreName, 0o700, 0) // some file systems have no modes
	return nil
}

// checkFormat changes nothing. It reports whether the store has its format file yet.
func checkFormat(dir string) (bool, error) {
	info, err := os.Lstat(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var text []byte
	if err == nil && info.Mode().IsRegular() && info.Size() < 32 {
		text, err = os.ReadFile(filepath.Join(dir, formatFile))
	}
	if err != nil {
		return false, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || format < 1 {
		return true, fmt.Errorf("%s/%s/%s does not hold a format number; if this guardfs made the store, write %d there",
			policy.StoreName, storeFolder, formatFile, Format)
	}
	if format > Format {
		return true, fmt.Errorf("the store has format %d, and this guardfs knows up to %d; use a newer guardfs (nothing was changed)", format, Format)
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
