package journal

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// storeEditor is the Editor of a workspace that is not mounted. It takes each
// operation through the Recorder, as the mount would.
type storeEditor struct {
	recorder Recorder
}

func withEntry(at disk.Place, use func(fd int) error) error {
	fd, err := at.Open()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func (e storeEditor) Create(at disk.Place, fileType uint32, create func() error) error {
	_, _, err := e.recorder.Create(at, fileType, create)
	return err
}

func (e storeEditor) Link(from, at disk.Place) error {
	return withEntry(from, func(fd int) error { return e.recorder.Link(fd, from.Path, at) })
}

func (e storeEditor) MoveBack(deleted *Change, at disk.Place) error {
	return e.recorder.MoveBack(deleted.Step, deleted.Seq, at)
}

func (e storeEditor) PrepareCopies(targets []RestoreTarget) (Copier, error) {
	store := e.recorder.Store
	return func(at disk.Place) error {
		fd, err := store.CopyExpected(at)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return e.Create(at, unix.S_IFREG, func() error { return disk.Link(fd, at) })
	}, store.Expect(targets)
}

func (e storeEditor) Remove(at disk.Place, _ bool) error {
	return withEntry(at, func(fd int) error {
		_, err := e.recorder.Remove(at, fd)
		return err
	})
}

func (e storeEditor) Rename(from, to disk.Place, flags uint) error {
	target, err := to.Open()
	switch {
	case errors.Is(err, unix.ENOENT):
		target = -1
	case err != nil:
		return err
	default:
		defer unix.Close(target)
	}
	_, err = e.recorder.Rename(from, to, target, flags)
	return err
}

func (e storeEditor) Overwrite(at disk.Place, write func() error) error {
	return e.modify(OpOverwrite, at, false, write)
}

func (e storeEditor) SetAttrs(at disk.Place, xattrs bool, set func() error) error {
	return e.modify(OpSetAttrs, at, xattrs, set)
}

func (e storeEditor) modify(op Op, at disk.Place, xattrs bool, act func() error) error {
	return withEntry(at, func(fd int) error {
		_, err := e.recorder.Modify(op, File{FD: fd, Path: at.Path, SetsXattrs: xattrs}, act)
		return err
	})
}

// Plain is the Editor that keeps nothing itself. It is for working through a
// mount, which does, or outside any workspace.
type Plain struct{}

// Create implements [Editor].
func (Plain) Create(_ disk.Place, _ uint32, create func() error) error { return create() }

// Overwrite implements [Editor].
func (Plain) Overwrite(_ disk.Place, write func() error) error { return write() }

// SetAttrs implements [Editor].
func (Plain) SetAttrs(_ disk.Place, _ bool, set func() error) error { return set() }

// MoveBack implements [Editor]. No version leaves the quarantine for where nothing would keep it again.
func (Plain) MoveBack(*Change, disk.Place) error { return errStays }

// PrepareCopies implements [Editor].
func (Plain) PrepareCopies([]RestoreTarget) (Copier, error) { return nil, errors.ErrUnsupported }

// Remove implements [Editor].
func (Plain) Remove(at disk.Place, isDir bool) error { return disk.Remove(at, isDir) }

// Rename implements [Editor].
func (Plain) Rename(from, to disk.Place, flags uint) error { return disk.Rename(from, to, flags) }

// Link implements [Editor].
func (Plain) Link(from, at disk.Place) error {
	return unix.Linkat(from.Dir, from.Name, at.Dir, at.Name, 0)
}
