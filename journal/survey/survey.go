// Package survey reads the workspace as it is now: what a command's targets hold, and where
// a file has other names. It changes nothing, and never enters the store.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// A Request asks what some targets hold.
type Request struct {
	Targets []policy.Target
	Policy  *policy.Policy
	// Most bounds the number of entries, if it is not 0. The bulk of a regenerable tree does not count.
	Most int
}

// An Entry is one file or folder of a target.
type Entry struct {
	Path string
	Stat *disk.Stat // nil if there is nothing at Path
	// Cache is the regenerable tree that the entry is, or lies in.
	Cache string
	// Unkept means that nothing in the entry need be kept. A folder then stands for all that it holds.
	Unkept    bool
	AttrsOnly bool

	// Linked is set by [ChooseLinks].
	Linked bool

	goes bool
}

// Folder is [List] for a workspace that has no store.
func Folder(ctx context.Context, workspace string, request Request) ([]Entry, error) {
	root, err := unix.Open(workspace, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	trees, files, err := OpenTrees(root)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	return List(ctx, root, trees, func(string) bool { return false }, request)
}

// List returns what the targets hold, each folder after its entries. pinned says what is kept even in a listed tree.
func List(ctx context.Context, root int, trees *policy.Trees, pinned func(path string) bool, request Request) ([]Entry, error) {
	v := surveyor{ctx: ctx, root: root, pinned: pinned, Request: request, paths: trees.Classifier(request.Policy)}
	for _, v.target = range request.Targets {
		if !disk.IsLocal(v.target.Path) {
			return nil, fmt.Errorf("%q is not a path of the workspace", v.target.Path)
		}
		if err := v.visitPath(disk.Spelling(v.root, v.target.Path)); err != nil {
			return nil, err
		}
	}
	// Backwards, a folder comes after all that is in it.
	slices.SortStableFunc(v.found, func(a, b Entry) int {
		return cmp.Or(disk.ComparePaths(b.Path, a.Path), falseFirst(a.AttrsOnly, b.AttrsOnly), falseFirst(b.goes, a.goes))
	})
	return slices.CompactFunc(v.found, func(a, b Entry) bool { return a.Path == b.Path }), nil
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

type surveyor struct {
	Request
	ctx     context.Context
	root    int
	pinned  func(path string) bool
	paths   policy.Classifier
	target  policy.Target
	found   []Entry
	counted int // against Most
}

func (v *surveyor) classify(entry *Entry) {
	dir := entry.Path
	if !entry.Stat.IsDir() {
		dir, _ = disk.Split(dir)
	}
	zone := v.paths.Classify(entry.Path, dir)
	entry.Cache, entry.Unkept = zone.Tree, zone.Listed && !v.pinned(entry.Path)
}

// isBulk reports whether the entry is one of those that a regenerable tree has by the thousand.
func (e Entry) isBulk() bool {
	return e.Cache != "" && (e.Unkept || e.Stat.IsDir() || policy.IsBulk(e.Cache, e.Path))
}

func (v *surveyor) visitPath(path string) error {
	dir, name := disk.Split(path)
	folder, err := disk.OpenFolder(v.root, dir)
	if disk.Absent(err) {
		v.found = append(v.found, Entry{Path: path})
		return nil
	} else if err != nil {
		return &fs.PathError{Op: "cannot read", Path: dir, Err: err}
	}
	defer unix.Close(folder)
	if path == "" {
		name = "."
	}
	_, err = v.visit(disk.Place{Dir: folder, Name: name, Path: path})
	return err
}

// visit reports whether the entry goes unkept, with all that is in it.
func (v *surveyor) visit(at disk.Place) (unkept bool, err error) {
	stat, err := disk.StatAt(at.Dir, at.Name)
	switch {
	case v.ctx.Err() != nil:
		return false, context.Cause(v.ctx)
	case disk.Within(at.Path, policy.StoreName):
		return false, nil
	case disk.Absent(err):
		v.found = append(v.found, Entry{Path: at.Path})
		return false, nil
	case v.target.Sure && v.Policy.Protects(at.Path):
		return false, fmt.Errorf("%q: %w", at.Path, policy.ErrProtected)
	case err != nil:
		return false, &fs.PathError{Op: "cannot read", Path: at.Path, Err: err}
	}
	entry := Entry{Path: at.Path, Stat: &stat, AttrsOnly: v.target.AttrsOnly, goes: v.target.Goes}
	v.classify(&entry)
	if first := len(v.found); stat.IsDir() && v.target.Tree {
		if all, err := v.visitChildren(at); err != nil {
			return false, err
		} else if !all {
			entry.Unkept = false
		} else if entry.Unkept {
			v.found = v.found[:first]
		}
	}
	if at.Path != "" {
		v.found = append(v.found, entry)
	}
	if !entry.isBulk() {
		if v.counted++; v.Most > 0 && v.counted > v.Most {
			return false, fmt.Errorf("it reaches over %d files", v.Most)
		}
	}
	return entry.Unkept, nil
}

func (v *surveyor) visitChildren(at disk.Place) (allUnkept bool, err error) {
	var names []string
	dir, err := at.Open()
	if err == nil {
		defer unix.Close(dir)
		names, err = disk.List(dir)
	}
	if err != nil {
		return false, &fs.PathError{Op: "cannot read", Path: at.Path, Err: err}
	}
	allUnkept = true
	for _, name := range names {
		unkept, err := v.visit(disk.Place{Dir: dir, Name: name, Path: disk.Join(at.Path, name)})
		if err != nil {
			return false, err
		}
		allUnkept = allUnkept && unkept
	}
	return allUnkept, nil
}

// A hold copies the bulk of regenerable trees up to these limits, since more would delay or block the command.
// The rest it links. That keeps a file from a delete or a replacement, but not from a write in place.
const (
	maxBulkFiles = 1000
	maxBulkBytes = 256 << 20
)

// ChooseLinks marks the bulk that there is no room to copy. The room goes
// to files that the command may write to, first to those that changed last.
func ChooseLinks(entries []Entry, targets []policy.Target, room int64) {
	written := map[string]bool{}
	for _, target := range targets {
		written[target.Path] = !target.Vague && !target.Goes || written[target.Path]
	}
	var bulk []*Entry
	var bytes int64
	for i := range entries {
		if entry := &entries[i]; entry.NeedsCopy() && entry.Stat.IsRegular() && entry.isBulk() && !written[entry.Path] {
			bulk, bytes = append(bulk, entry), bytes+entry.Stat.Space()
		}
	}
	if room = min(room, maxBulkBytes); len(bulk) <= maxBulkFiles && bytes <= room {
		return
	}
	slices.SortFunc(bulk, func(a, b *Entry) int { return b.Stat.Mtime.Time().Compare(a.Stat.Mtime.Time()) })
	files := 0
	for _, entry := range bulk {
		if entry.Linked = entry.goes || files == maxBulkFiles || entry.Stat.Space() > room; !entry.Linked {
			files, room = files+1, room-entry.Stat.Space()
		}
	}
}

// NeedsCopy reports whether a hold must copy the entry.
func (e Entry) NeedsCopy() bool {
	return e.Stat != nil && !e.Unkept && !e.Linked && !e.AttrsOnly && (e.Stat.IsRegular() || e.Stat.Type() == unix.S_IFLNK)
}

// OpenTrees returns the judge of the regenerable folders in the real folder behind root, and what to close after its last use.
func OpenTrees(root int) (*policy.Trees, io.Closer, error) {
	workspace, err := disk.PathOf(root)
	if err != nil {
		return nil, nil, err
	}
	files, err := os.OpenRoot(disk.FDPath(root))
	if err != nil {
		return nil, nil, err
	}
	return policy.NewTrees(workspace, realFiles{files}), files, nil
}

// realFiles reads the real folder for the policy. An os.Root follows no
// absolute symlink, so none can lead the daemon into its own mount.
type realFiles struct {
	root *os.Root
}

func (r realFiles) Lstat(path string) (fs.FileInfo, error) { return r.root.Lstat("./" + path) }

func (r realFiles) ReadFile(path string) ([]byte, error) {
	if info, err := r.Lstat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, unix.EINVAL
	}
	file, err := r.root.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
