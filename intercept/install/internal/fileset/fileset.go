// Package fileset changes several small files together: all new content is on disk beside its
// file before the first one is replaced, and each is replaced by one rename.
package fileset

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A File is a path as it was when it was read.
type File struct {
	Path    string
	Content string
	Exists  bool
	// Linked means that Path is a symlink. A write goes to its target, so that the link stays.
	Linked bool

	real string
	info fs.FileInfo
}

// Read reads a regular file. It is no error if there is none.
func Read(path string) (*File, error) {
	file := &File{Path: path, real: path}
	link, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	if err != nil {
		return nil, failure("read", path, err)
	}
	file.Exists, file.Linked = true, link.Mode()&fs.ModeSymlink != 0
	if file.real, err = filepath.EvalSymlinks(path); err != nil {
		// It may have come with a clone, and must not choose where a file is created.
		return nil, failure("follow the symlink", path, err)
	}
	if file.info, err = os.Stat(file.real); err == nil && !file.info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	}
	if err != nil {
		return nil, failure("read", path, err)
	}
	content, err := os.ReadFile(file.real)
	if err != nil {
		return nil, failure("read", path, err)
	}
	file.Content = string(content)
	return file, nil
}

// A Set holds changes until Commit. The zero value is empty.
type Set struct {
	changes []*change
	made    []string // folders, parents first
}

type change struct {
	*File
	content string
	staged  string
	// keep is, for a deletion, the folder above the file that stays even if it is empty.
	keep string
}

// Write gives a file new content. One that exists keeps its mode and owner.
func (s *Set) Write(file *File, content string) {
	s.changes = append(s.changes, &change{File: file, content: content})
}

// Delete removes a file, and the folders below keep that this empties.
func (s *Set) Delete(file *File, keep string) {
	s.changes = append(s.changes, &change{File: file, keep: keep})
}

// Commit makes the changes in the order in which they were given.
func (s *Set) Commit() error {
	defer s.tidy()
	for _, c := range s.changes {
		if err := s.prepare(c); err != nil {
			return fmt.Errorf("%w; nothing was changed", failure("change", c.Path, err))
		}
	}
	for _, c := range s.changes {
		// A running agent writes to its settings too.
		if now, err := Read(c.Path); err != nil || now.Exists != c.Exists || now.Content != c.Content {
			return fmt.Errorf("another program has just written to %s; nothing was changed, so try again", c.Path)
		}
	}
	for _, c := range s.changes {
		if err := c.apply(); err != nil {
			return fmt.Errorf("%w; repeat the command to finish", failure("change", c.Path, err))
		}
	}
	return nil
}

func (s *Set) prepare(c *change) error {
	if c.keep != "" {
		const writable = 2
		return syscall.Access(filepath.Dir(c.Path), writable)
	}
	if err := s.makeFolder(filepath.Dir(c.real)); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if c.Exists {
		mode = 0o600 // settings can hold keys
	}
	name := filepath.Join(filepath.Dir(c.real), fmt.Sprintf(".guardfs-%016x.tmp", rand.Uint64()))
	staged, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer staged.Close()
	c.staged = name
	if _, err := staged.WriteString(c.content); err != nil {
		return err
	}
	if c.Exists {
		// Only root may give a file away, and an editor's save would not keep the owner either.
		owner := c.info.Sys().(*syscall.Stat_t)
		_ = staged.Chown(int(owner.Uid), int(owner.Gid))
		if err := staged.Chmod(c.info.Mode()); err != nil {
			return err
		}
	}
	return staged.Sync()
}

func (s *Set) makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return err
	}
	s.made = append(s.made, dir)
	return nil
}

func (c *change) apply() error {
	if c.keep == "" {
		err := os.Rename(c.staged, c.real)
		if err == nil {
			c.staged = ""
		}
		return err
	}
	if err := os.Remove(c.Path); err != nil {
		return err
	}
	// Unlike os.Remove, rmdir cannot take a symlink to a folder.
	for dir := filepath.Dir(c.Path); strings.HasPrefix(dir, c.keep+"/") && syscall.Rmdir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}

// tidy takes away what a failed commit had prepared.
func (s *Set) tidy() {
	for _, c := range s.changes {
		if c.staged != "" {
			_ = os.Remove(c.staged)
		}
	}
	for _, dir := range slices.Backward(s.made) {
		_ = syscall.Rmdir(dir) // fails, as it should, where a file has arrived
	}
}

// failure names the file that the person knows, and not a temporary one.
func failure(verb, path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot %s %s: %w", verb, path, err)
}
