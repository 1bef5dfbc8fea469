package plan

import (
	"errors"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// recreate makes a name that is gone, at a free place.
func (a *applier) recreate(n *rewind.Name, at disk.Place) error {
	file := n.File
	if n.IsDir() {
		mode := uint32(0o700) // its own mode comes last, since that may shut us out
		if file.Was == nil {
			mode = 0o777
		}
		return a.editor.Create(at, unix.S_IFDIR, func() error { return unix.Mkdirat(at.Dir, at.Name, mode) })
	}
	for _, other := range file.Names {
		if s := a.positions[other]; s != nil {
			err := a.at(s, toPass, func(from disk.Place) error { return a.editor.Link(from, at) })
			// A link may be refused where a copy is not: across file systems, or to another user's file.
			refused := errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EMLINK)
			if !refused || !a.findSource(file, at.Path) {
				return err
			}
			a.warn(at.Path, "it came back as a copy, since a link was refused")
			break
		}
	}
	if file.Was.IsRegular() {
		if a.mayMoveBack(n) && a.editor.MoveBack(a.sources[file].Version, at) == nil {
			return nil
		}
		return a.recreateRegular(file, at)
	}
	return a.editor.Create(at, file.Type, func() (err error) {
		if file.Type == unix.S_IFLNK {
			err = unix.Symlinkat(file.Was.Target, at.Dir, at.Name)
		} else {
			err = makeSpecial(at, file.Type, file.Was.Rdev)
		}
		if err != nil {
			return err
		}
		return withFile(at, file.Type, func(fd int, _ *disk.Stat) error { return a.setAttrs(fd, at.Path, file.Was) })
	})
}

// mayMoveBack reports whether a name can have its version itself, and not a copy.
func (a *applier) mayMoveBack(n *rewind.Name) bool {
	file, version := n.File, a.sources[n.File].Version
	if version == nil || !version.Returnable() || !version.Before.SameAs(file.Was) || len(file.Names) > 1 {
		return false
	}
	// What is restored to another place is there to be looked at, and may well be thrown away.
	if undone := file.Last != nil; !undone && n.Path() != file.Source.Path {
		return false
	}
	for other, from := range a.sources {
		if other != file && from.Version != nil && from.Version.Seq == version.Seq {
			return false
		}
	}
	return true
}

// recreateRegular gives the file its name only when it is whole, so that no
// crash and no full disk leaves half of it there.
func (a *applier) recreateRegular(file *rewind.File, at disk.Place) error {
	fill := func(fd int) error {
		if err := a.copyContent(fd, file); err != nil {
			return err
		}
		return a.setAttrs(fd, at.Path, file.Was)
	}
	fd, err := createNameless(at.Dir)
	if err == nil {
		defer unix.Close(fd)
		if err := fill(fd); err != nil {
			return err
		}
		return a.editor.Create(at, unix.S_IFREG, func() error { return disk.Link(fd, at) })
	}
	if !errors.Is(err, unix.ENOTSUP) && !errors.Is(err, unix.EISDIR) {
		return err
	}
	dir, _ := disk.Split(at.Path)
	temporary := disk.Place{Dir: at.Dir, Name: temporaryName()}
	temporary.Path = disk.Join(dir, temporary.Name)
	err = a.editor.Create(temporary, unix.S_IFREG, func() error {
		fd, err := unix.Openat(temporary.Dir, temporary.Name, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return fill(fd)
	})
	if err != nil {
		return err
	}
	return a.editor.Rename(temporary, at, disk.NoReplace)
}

func (a *applier) copyContent(dst int, file *rewind.File) error {
	if file.Was.Size == 0 {
		return nil
	}
	if src, held := a.held[file]; held {
		return disk.Copy(dst, src, file.Was.Size)
	}
	src, err := a.sources[file].Open(a.Journal)
	if err != nil {
		return err
	}
	defer src.Close()
	return src.CopyTo(dst, file.Was.Size)
}

// rewrite puts old bytes back into the file that is there, so that its other
// links, and whoever has it open, see them.
func (a *applier) rewrite(n *rewind.Name) error {
	file := n.File
	return a.at(a.positions[n], toPass, func(at disk.Place) error {
		return withFile(at, unix.S_IFREG, func(handle int, stat *disk.Stat) error {
			return a.editor.Overwrite(at, func() error {
				fd, err := disk.Reopen(handle, unix.O_WRONLY)
				if errors.Is(err, unix.EACCES) && disk.Chmod(handle, stat.Perm()|0o200) == nil {
					fd, err = disk.Reopen(handle, unix.O_WRONLY)
				}
				if err != nil {
					return err
				}
				defer unix.Close(fd)
				if _, held := a.held[file]; a.sources[file].Path != "" && !held {
					err = unix.Ftruncate(fd, file.Was.Size)
				} else if err = unix.Ftruncate(fd, 0); err == nil {
					err = a.copyContent(fd, file)
				}
				if err != nil {
					return err
				}
				return a.setAttrs(fd, at.Path, file.Was)
			})
		})
	})
}

// holdSources opens the workspace files that hold others' old bytes, and copies
// those that the plan itself will write to. A file that holds its own is only cut short.
func (a *applier) holdSources() error {
	a.held = map[*rewind.File]int{}
	rewrittenAt, rewritten := map[*rewind.File]string{}, map[disk.ID]*rewind.File{}
	for _, n := range a.rewrites {
		rewrittenAt[n.File] = n.Now
		if stat, err := disk.StatPath(a.Root, n.Now); err == nil {
			rewritten[stat.ID] = n.File
		}
	}
	for file, from := range a.sources {
		if from.Path == "" || from.Path == rewrittenAt[file] {
			continue
		}
		fd, err := locate.OpenRegular(a.Journal.Root(), from.Path)
		if err != nil {
			return pathError(from.Path, err)
		}
		a.held[file] = fd
		stat, err := disk.StatFD(fd)
		if writer := rewritten[stat.ID]; writer == file {
			unix.Close(fd)
			delete(a.held, file)
		} else if writer != nil {
			a.held[file], err = a.privateCopy(fd, file.Was.Size)
			unix.Close(fd)
		}
		if err != nil {
			return pathError(from.Path, err)
		}
	}
	return nil
}

func (a *applier) privateCopy(src int, size int64) (int, error) {
	fd, err := createNameless(a.Root)
	if err != nil {
		if fd, err = createPrivate(); err != nil {
			return -1, err
		}
	}
	return fd, disk.Copy(fd, src, size)
}

func (a *applier) releaseSources() {
	for _, fd := range a.held {
		unix.Close(fd)
	}
}
