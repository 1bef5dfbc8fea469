package policy

import (
	"bytes"
	"path"
	"slices"

	"guardfs/internal/disk"
	"guardfs/internal/git"
	"guardfs/policy/internal/pattern"
)

// Folder is what one folder means for the class of the paths below it.
type Folder int

const (
	// Ordinary takes the class of its parent.
	Ordinary Folder = iota
	// Repository holds a .git, or is one. Nothing below it is regenerable, even inside
	// such a tree, down to a cache of its own.
	Repository
	// Cache is the root of a tree that looks regenerable.
	Cache
	// Listed is the root of one that the person has named.
	Listed
	// Environment is a Python venv. Only the folders that the venv tool makes in it are caches.
	Environment
)

// cacheTagSignature opens every CACHEDIR.TAG, by the Cache Directory Tagging Specification.
const cacheTagSignature = "Signature: 8a477f597d28d172789f06886806bc55"

var (
	// People store results in these, whatever tag a tool leaves there.
	resultFolders = []string{"build", "dist", "out"}
	venvFolders   = []string{"bin", "lib", "lib64", "include", "Lib", "Scripts", "Include"}
)

// IsEvidence reports whether the arrival of a file of this name can change the kind of its folder.
func IsEvidence(name string) bool {
	return name == ".git" || name == ".gitignore" || name == "CACHEDIR.TAG" || name == "pyvenv.cfg"
}

// Trees decides which folders are regenerable. It is safe for concurrent use.
type Trees struct {
	files git.Files
	git   *git.Workspace
}

// NewTrees must be called before the workspace is mounted: it reads the user's git configuration
// and global ignore file, which may be links into the workspace.
func NewTrees(workspace string, files git.Files) *Trees {
	return &Trees{files: files, git: git.NewWorkspace(workspace, files)}
}

// Inspect judges the one folder dir, and not its ancestors. An ordinary folder costs at most three
// calls to Lstat and no reads.
func (t *Trees) Inspect(p *Policy, dir string) Folder {
	if InGitFolder(dir) {
		// A branch may be called node_modules.
		return Ordinary
	}
	if t.isRepository(dir) {
		return Repository
	}
	if dir == "" {
		return Ordinary
	}
	if pattern.AnyMatches(p.Regenerable, dir) && t.isDisposable(p, dir) {
		return Listed
	}
	// Some tools tag the whole venv as a cache, but people keep their own files there too.
	switch info, err := t.files.Lstat(path.Join(dir, "pyvenv.cfg")); {
	case err == nil && info.Mode().IsRegular():
		return Environment
	case disk.Absent(err) && t.looksLikeCache(dir) && t.isDisposable(p, dir):
		return Cache
	}
	return Ordinary
}

// Judge is [Trees.Inspect] for a folder whose parent is of the kind above. It does not look
// for a venv's pyvenv.cfg again, since a recursive delete may have taken that first.
func (t *Trees) Judge(p *Policy, above Folder, dir string) Folder {
	kind := t.Inspect(p, dir)
	if kind == Ordinary && above == Environment && slices.Contains(venvFolders, path.Base(dir)) && t.isDisposable(p, dir) {
		return Cache
	}
	return kind
}

func (t *Trees) looksLikeCache(dir string) bool {
	name, tag := path.Base(dir), path.Join(dir, "CACHEDIR.TAG")
	if name == "__pycache__" || name == "node_modules" && t.isFile(path.Join(path.Dir(dir), "package.json")) {
		return true
	}
	if slices.Contains(resultFolders, name) || !t.isFile(tag) {
		return false
	}
	content, err := t.files.ReadFile(tag)
	return err == nil && bytes.HasPrefix(content, []byte(cacheTagSignature))
}

func (t *Trees) isDisposable(p *Policy, dir string) bool {
	return !p.Keeps(dir) && !p.Protects(dir) && t.git.Disowns(dir)
}

// isRepository says yes when it cannot tell, which keeps the folder.
func (t *Trees) isRepository(dir string) bool {
	if path.Base(dir) == ".git" {
		return true
	}
	_, err := t.files.Lstat(path.Join(dir, ".git"))
	return !disk.Absent(err)
}

func (t *Trees) isFile(file string) bool {
	info, err := t.files.Lstat(file)
	return err == nil && info.Mode().IsRegular()
}
