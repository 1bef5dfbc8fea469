package journal

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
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
	recorder := e.recorder
	recorder.Pin = false // a pinned folder would pin all that is ever made in it
	_, err = recorder.Rename(from, to, target, flags)
	return err
}

func (e storeEditor) Overwrite(at disk.Place, write func() error) error {
	return e.modify(OpOverwrite, at, write)
}

func (e storeEditor) SetAttrs(at disk.Place, set func() error) error {
	return e.modify(OpSetAttrs, at, set)
}

func (e storeEditor) modify(op Op, at disk.Place, act func() error) error {
	return withEntry(at, func(fd int) error {
		_, err := e.recorder.Modify(op, File{FD: fd, Path: at.Path}, act)
		return err
	})
}
