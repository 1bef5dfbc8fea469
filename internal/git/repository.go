package git

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"guardfs/internal/disk"
)

var errUnsupported = errors.New("unsupported repository layout")

// repository is where the parts of one work tree are. The paths are absolute.
type repository struct {
	top       string
	gitDir    string // HEAD and the index
	commonDir string // config, refs and info/exclude; differs from gitDir in a linked worktree
	head      string
	// userIgnores are the rules of core.excludesFile, as it is set for this repository.
	userIgnores []rule
}

func (w *Workspace) openRepository(top string) (*repository, error) {
	repo := &repository{top: path.Join(w.reader.root, top)}
	var err error
	if repo.gitDir, err = w.findGitDir(repo.top); err != nil {
		return nil, err
	}
	if repo.head, err = w.readLine(path.Join(repo.gitDir, "HEAD")); err != nil {
		return nil, err
	}
	common, err := w.readLine(path.Join(repo.gitDir, "commondir"))
	if err != nil && !disk.Absent(err) {
		return nil, err
	}
	repo.commonDir = resolve(repo.gitDir, common)
	return repo, w.configure(repo)
}

// findGitDir follows the .git file of a linked worktree or a submodule.
func (w *Workspace) findGitDir(top string) (string, error) {
	dotGit := path.Join(top, ".git")
	info, err := w.reader.lstat(dotGit)
	if err != nil || info.IsDir() {
		return dotGit, err
	}
	line, err := w.readLine(dotGit)
	if err != nil {
		return "", err
	}
	target, found := strings.CutPrefix(line, "gitdir: ")
	if !found {
		return "", errUnsupported
	}
	return resolve(top, target), nil
}

func (w *Workspace) configure(repo *repository) error {
	reader := configReader{read: w.reader.read, home: w.home}
	config, err := reader.load(path.Join(repo.commonDir, "config"), path.Join(repo.gitDir, "config.worktree"))
	if err != nil {
		return err
	}
	if format, set := config["extensions.objectformat"]; set && format != "sha1" {
		return errUnsupported
	}
	// A linked worktree does not take core.worktree from the shared configuration.
	if tree, set := config["core.worktree"]; set && repo.gitDir == repo.commonDir && resolve(repo.gitDir, tree) != repo.top {
		return errUnsupported
	}
	repo.userIgnores = w.userIgnores
	if file, set := config["core.excludesfile"]; set {
		repo.userIgnores = reader.excludes(repo.top, file)
	}
	return nil
}

// isUnborn reports whether the current branch certainly has no commit.
func (w *Workspace) isUnborn(repo *repository) bool {
	branch, found := strings.CutPrefix(repo.head, "ref: ")
	if !found {
		return false
	}
	for _, trace := range []string{branch, "packed-refs", "reftable"} {
		if _, err := w.reader.lstat(path.Join(repo.commonDir, trace)); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return true
}

func (w *Workspace) readLine(file string) (string, error) {
	content, err := w.reader.read(file)
	return strings.TrimRight(string(content), "\r\n"), err
}
