package layout

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/policy"
)

// markerFile has the path of the workspace's history.
const (
	markerFile = "marker"
	markerPath = policy.StoreName + "/" + markerFile
)

// marked returns what the marker says, which may be anything: it comes along with a copy or a clone.
func (f *folder) marked() history {
	return history(strings.TrimSuffix(string(f.readFile(markerPath, unix.PathMax)), "\n"))
}

func (f *folder) hasMarker(link *disk.Stat) bool {
	marker, err := disk.StatPath(f.fd, markerPath)
	return err == nil && isSameFile(&marker, link)
}

func (f *folder) isMarkedWith(h history) bool {
	link, err := statOf(h.file(markerLink))
	return err == nil && f.hasMarker(&link) && f.marked() == h
}

// checkMarker fails if the marker is no folder, or if it says that another user guards the workspace.
func (f *folder) checkMarker() error {
	fd, err := disk.OpenFolder(f.fd, policy.StoreName)
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil
	case err != nil:
		return explainEntering(policy.StoreName, err)
	}
	defer unix.Close(fd)
	return checkOwner(fd, f.host(), policy.StoreName)
}

func explainEntering(path string, err error) error {
	switch {
	case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
		return text.Hint(fmt.Errorf("%s is a file or a symlink, not a guardfs store", path), "move it out of the way")
	case errors.Is(err, unix.EACCES):
		return text.Hint(fmt.Errorf("%s belongs to another user", policy.StoreName), "run guardfs as that user")
	}
	return err
}

// lockMarker makes the marker's folder, and keeps other commands from placing the workspace's store meanwhile.
// They may have another HOME, so the workspace is all that they are sure to share.
func (f *folder) lockMarker() (unlock func(), err error) {
	if err := f.makeForHost(policy.StoreName); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("cannot make %s: %w; guardfs needs to write in the workspace", policy.StoreName, err)
	}
	if err := f.checkMarker(); err != nil {
		return nil, err
	}
	// On overlayfs, the first change to a folder may give it another inode.
	if f.stat, err = disk.StatFD(f.fd); err != nil {
		return nil, err
	}
	return lockFolder(f.fd, policy.StoreName, unix.LOCK_EX)
}

// mark has the marker name a history, and links the two, as far as it can. It needs [folder.lockMarker].
func (f *folder) mark(h history) {
	if f.cameWithClone() || f.isStashed(markerPath) {
		return // a change would show in `git status`, or be in git's way
	}
	marker := filepath.Join(disk.FDPath(f.fd), markerPath)
	if f.marked() != h && replaceFile(marker, string(h)+"\n") != nil || f.isMarkedWith(h) {
		return
	}
	temporary := h.file(markerLink + ".new")
	_ = os.Remove(temporary)
	if os.Link(marker, temporary) == nil {
		_ = os.Rename(temporary, h.file(markerLink))
	}
}

// cameWithClone reports whether git tracks anything in the marker's folder. Git does not keep
// its mode, so a private one is the user's own. One that has only lost its mode gets it back from [Dir.Prepare].
func (f *folder) cameWithClone() bool {
	if stat, err := disk.StatAt(f.fd, policy.StoreName); err != nil || stat.Perm()&0o077 == 0 {
		return false
	}
	return f.gitTracks(policy.StoreFolder+"/") || f.gitTracks(markerPath)
}
