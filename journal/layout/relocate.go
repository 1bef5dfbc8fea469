package layout

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal/internal/fault"
	"guardfs/policy"
)

// These are a store that is not whole yet, and one that is no longer.
const arriving, leaving = storeName + ".arriving", storeName + ".leaving"

// Relocate brings a locked store to where it belongs, and the marker and the notes up to date. It may change [Dir.FD].
// Unless the command records, it leaves a store inside that is of this format, where the next container finds it again.
// A kill leaves the store whole in one place, where the next command finds it and goes on.
func (d *Dir) Relocate(records bool) error {
	f := d.folder
	if f == nil {
		return nil
	}
	if !d.Inside() {
		d.history.stopCounting()
	}
	if d.Inside() || d.history.name() != f.historyName() || !f.isMarkedWith(d.history) {
		if err := d.moveIfMisplaced(records || d.Format != Format); err != nil {
			return err
		}
	}
	if !d.Inside() {
		f.clearLitter()
	}
	d.clearShield()
	d.inPlace = true
	d.noteUse()
	d.pointHere()
	return nil
}

// moveIfMisplaced fails only if a store that is on another disk cannot follow. Any other serves where it is.
func (d *Dir) moveIfMisplaced(movesOut bool) error {
	f := d.folder
	unlock, markerErr := f.lockMarker()
	if markerErr == nil {
		defer unlock()
	}
	switch {
	case d.foreign:
		err := markerErr
		if err == nil {
			err = d.moveAcross()
		}
		if err != nil {
			return text.Hint(fmt.Errorf("this folder's history cannot follow it from another disk: %w", err),
				"make room here; until then, `guardfs -C %s` reads or purges it", text.Quote(d.where))
		}
	case !d.Inside():
		d.rename()
	case markerErr == nil && movesOut:
		d.moveOut()
	}
	// While the marker names the history that was left behind, each command tries to remove that.
	if markerErr == nil && f.finishMoveAcross(d.history) == nil && !d.Inside() {
		f.mark(d.history)
	}
	return nil
}

func (d *Dir) noteUse() {
	if !d.Inside() {
		_ = unix.Utimes(d.history.file(folderNote), nil) // by the file system's clock, like a birth time
	}
}

func (d *Dir) isNowAt(h history) { d.history, d.where = h, h.file(storeName) }

// rename names the history for the folder as it is now, unless that is also at its last path, as through a bind.
func (d *Dir) rename() {
	f, old := d.folder, d.history
	last := old.note(folderNote)
	if stat, err := statOf(last); last != f.path && err == nil && old.isNamedFor(&stat) && isSameFile(&stat, &f.stat) {
		return
	}
	if last != f.path && old.setNote(folderNote, f.path) != nil {
		return
	}
	renamed := history(filepath.Join(old.shelf(), f.historyName()))
	if renamed != old && fault.At("history noted") == nil && renamed.clearLitter() == nil && unix.Rename(string(old), string(renamed)) == nil {
		dropPointer(old.name())
		d.isNowAt(renamed)
	}
}

// moveOut takes a store out of its workspace, if there is a place for it.
func (d *Dir) moveOut() {
	f := d.folder
	shelf := f.place()
	if shelf == "" {
		return
	}
	h, err := f.newHistory(shelf, func(h history) error {
		return unix.Renameat(f.fd, policy.StoreFolder, unix.AT_FDCWD, h.file(storeName))
	})
	if err == nil {
		d.isNowAt(h)
		_ = os.RemoveAll(d.path(".git"))
	}
}

// moveAcross copies the store to its folder's disk, and takes the copy for itself.
func (d *Dir) moveAcross() (err error) {
	f := d.folder
	var copied *Dir
	fill := func(parent string) error {
		if copied, err = d.copyTo(parent); err != nil {
			return errors.Join(err, os.RemoveAll(filepath.Join(parent, arriving)))
		}
		err = d.history.setNote(heirNote, identityKey(f.stat.ID))
		if err == nil {
			err = fault.At("store copied")
		}
		if err == nil {
			err = os.Rename(filepath.Join(parent, arriving), filepath.Join(parent, storeName))
		}
		if err == nil {
			err = syncDisk(parent)
		}
		if err != nil {
			copied.Close()
		}
		return err
	}
	var h history
	where := filepath.Join(f.path, policy.StoreFolder)
	if shelf := f.place(); shelf == "" {
		err = fill(filepath.Join(disk.FDPath(f.fd), policy.StoreName))
	} else {
		h, err = f.newHistory(shelf, func(h history) error { return fill(string(h)) })
		where = h.file(storeName)
	}
	if err != nil {
		return err
	}
	d.Close()
	*d = *copied
	d.folder, d.history, d.where = f, h, where
	return nil
}

// copyTo returns a locked copy of the store, which is durable under the name arriving.
func (d *Dir) copyTo(parent string) (*Dir, error) {
	path := filepath.Join(parent, arriving)
	if err := errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700)); err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, disk.AsFolder|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	copied := &Dir{FD: fd, Format: d.Format, lock: -1, where: path}
	if err = copyFolder(fd, d.FD); err == nil {
		err = syncDisk(path)
	}
	if err == nil {
		err = copied.Lock(unix.LOCK_EX, true)
	}
	if err != nil {
		copied.Close()
		return nil, err
	}
	return copied, nil
}

// finishMoveAcross removes the history from which the folder's own was copied, if the marker still names that.
func (f *folder) finishMoveAcross(own history) error {
	left := f.marked()
	if left == own || !left.isOurs() || left.note(heirNote) != identityKey(f.stat.ID) {
		return nil
	}
	if err := fault.At("store arrived"); err != nil {
		return err
	}
	if !left.isValid() {
		return left.clearLitter()
	}
	return left.withLock((*Dir).Remove)
}

// withLock fails with [ErrBusy] if anyone has the store open.
func (h history) withLock(use func(*Dir) error) error {
	d, err := h.open(nil)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := d.Lock(unix.LOCK_EX, true); err != nil {
		return err
	}
	return use(d)
}

// Remove destroys a locked store. After a kill, it is whole or counts as none.
func (d *Dir) Remove() error {
	parent := string(d.history)
	if d.Inside() {
		parent = filepath.Join(disk.FDPath(d.folder.fd), policy.StoreName)
	}
	left := filepath.Join(parent, leaving)
	if err := errors.Join(os.RemoveAll(left), os.Rename(filepath.Join(parent, storeName), left)); err != nil {
		return err
	}
	if d.inPlace = false; !d.Inside() {
		dropPointer(d.history.name())
	}
	if err := fault.At("store left"); err != nil {
		return err
	}
	if d.Inside() {
		return os.RemoveAll(left)
	}
	return d.history.clearLitter()
}

// clearLitter removes what a kill has left of a store inside.
func (f *folder) clearLitter() {
	for _, name := range []string{arriving, leaving} {
		if _, err := disk.StatPath(f.fd, policy.StoreName+"/"+name); err == nil {
			_ = os.RemoveAll(filepath.Join(disk.FDPath(f.fd), policy.StoreName, name))
		}
	}
}
