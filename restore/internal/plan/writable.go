package plan

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A PathError is a failure at one path of the workspace.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return fmt.Sprintf("%q: %v", e.Path, e.Err) }

func (e *PathError) Unwrap() error { return e.Err }

func pathError(path string, err error) error {
	if err == nil || errors.As(err, new(*PathError)) {
		return err
	}
	return &PathError{Path: path, Err: err}
}

// CheckWritable fails if the caller could not make every change of the plan.
func (p *Plan) CheckWritable() error {
	checked := map[string]bool{}
	folderOf := func(path string) error {
		dir, _ := disk.Split(path)
		if checked[dir] {
			return nil
		}
		checked[dir] = true
		return p.checkAccess(dir, false)
	}
	for _, n := range p.removals {
		if err := folderOf(n.Now); err != nil {
			return err
		}
	}
	for _, action := range p.Actions {
		var err error
		switch n := action.Name; {
		case action.Effect == Remove:
		case !n.Gone && action.Effect != MoveBack:
			err = p.checkAccess(n.Now, action.Effect == Reset)
		default:
			if !n.Gone {
				err = folderOf(n.Now)
			}
			if err == nil && !n.Parent.Gone {
				err = folderOf(n.OldPlace())
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkAccess allows for the owner's right to lift a mode for a moment.
func (p *Plan) checkAccess(path string, mustOwn bool) error {
	fd, err := disk.OpenPath(p.Root, path)
	if errors.Is(err, unix.EACCES) {
		return nil // it lies in a locked folder, which has a check of its own
	}
	if err != nil {
		return pathError(path, err)
	}
	defer unix.Close(fd)
	stat, err := disk.StatFD(fd)
	if err != nil {
		return pathError(path, err)
	}
	owns := unix.Geteuid() == 0 || int(stat.UID) == unix.Geteuid()
	err = unix.Access(disk.FDPath(fd), unix.W_OK)
	switch {
	case errors.Is(err, unix.EACCES) && owns:
		return nil
	case err == nil && mustOwn && !owns:
		err = unix.EPERM
	}
	return pathError(path, err)
}
