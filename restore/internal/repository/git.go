package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"guardfs/internal/git"
)

// A tempRepo is a throwaway repository, with none of the real one's settings.
type tempRepo struct {
	dir string
}

var errNoGit = errors.New("git is not installed, and is needed to keep the later work")

// newTempRepo makes one below a folder. hash is git's name for the kind of its object ids.
func newTempRepo(below, hash string, reftable bool) (tempRepo, error) {
	dir, err := os.MkdirTemp(below, "")
	if err != nil {
		return tempRepo{}, err
	}
	args := []string{"init", "--quiet", "--template="}
	if hash != "sha1" {
		args = append(args, "--object-format="+hash)
	}
	if reftable {
		args = append(args, "--ref-format=reftable")
	}
	s := tempRepo{dir}
	if _, err = s.git("", args...); err != nil && reftable && !errors.Is(err, errNoGit) {
		err = fmt.Errorf("its refs are in a reftable, for which git 2.48 or later is needed (%w)", err)
	}
	return s, err
}

func (s tempRepo) git(input string, args ...string) (string, error) {
	output, err := git.Isolated(s.dir).Output(input, args...)
	if errors.Is(err, exec.ErrNotFound) {
		err = errNoGit
	}
	if err != nil {
		return "", err
	}
	return output, nil
}

// path returns where a file of the git folder is.
func (s tempRepo) path(name string) string { return filepath.Join(s.dir, ".git", name) }

func (s tempRepo) put(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(s.path(name)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.path(name), content, 0o600)
}

func (s tempRepo) putAll(contents files) error {
	for name, content := range contents {
		if err := s.put(name, content); err != nil {
			return err
		}
	}
	return nil
}

// files are the contents of some of a git folder's, by their paths from there.
type files map[string][]byte

// take reads the files that a test picks.
func (s tempRepo) take(wanted func(name string) bool) (files, error) {
	found := files{}
	return found, filepath.WalkDir(s.path(""), func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, s.path("")+"/"); err == nil && entry.Type().IsRegular() && wanted(name) {
			found[name], err = os.ReadFile(path)
		}
		return err
	})
}

// borrow lets git read the objects in another folder. It must write none then, or it would touch those that are there.
func (s tempRepo) borrow(objects string) error {
	// A link spares quoting the path.
	return errors.Join(os.Symlink(objects, s.path("borrowed")), s.put("objects/info/alternates", []byte("../borrowed\n")))
}
