package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// ErrProtected means that a path which is to be destroyed is one that the policy protects.
var ErrProtected = errors.New("the policy protects it")

// A Target is a path that a command may destroy.
type Target struct {
	Path string
	// Tree takes in all that is below a folder.
	Tree bool
	// AttrsOnly means that only its mode or owner will change.
	AttrsOnly bool
	// Sure means that the command is known to reach all of it, so that a protected path in it is an error.
	Sure bool
	// Vague means that the command does not name it: a pattern or a search may reach it.
	Vague bool
	// Goes means that the command deletes it or moves it away, and does not write to it.
	Goes bool
}

// A SurveyRequest asks what some targets hold.
type SurveyRequest struct {
	Targets []Target
	Policy  *policy.Policy
	// Most bounds the number of entries, if it is not 0. The bulk of a regenerable tree does not count.
	Most int
}

// A Surveyed is one entry of a target.
type Surveyed struct {
	Path string
	Stat *disk.Stat // nil if there is nothing at Path
	// Cache is the regenerable tree that the entry is, or lies in.
	Cache string
	// Unkept means that nothing in the entry need be kept. A folder then stands for all that it holds.
	Unkept    bool
	AttrsOnly bool

	goes, linked bool
}

// SurveyFolder is [Journal.Survey] for a workspace that has no store.
func SurveyFolder(workspace string, request SurveyRequest) ([]Surveyed, error) {
	root, err := unix.Open(workspace, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	bare := &Store{root: root, dir: -1, lock: -1}
	defer bare.release()
	return bare.Survey(request)
}

// Survey implements [Journal].
func (s *Store) Survey(request SurveyRequest) ([]Surveyed, error) {
	trees, err := s.Trees()
	if err != nil {
		return nil, err
	}
	v := surveyor{Store: s, SurveyRequest: request, trees: trees, zones: map[string]zone{"": {}}}
	for _, v.target = range request.Targets {
		if !disk.IsLocal(v.target.Path) {
			return nil, fmt.Errorf("%q is not a path of the workspace", v.target.Path)
		}
		if err := v.visitPath(disk.Spelling(v.root, v.target.Path)); err != nil {
			return nil, err
		}
	}
	// Backwards, a folder comes after all that is in it.
	slices.SortStableFunc(v.found, func(a, b Surveyed) int {
		return cmp.Or(disk.ComparePaths(b.Path, a.Path), falseFirst(a.AttrsOnly, b.AttrsOnly), falseFirst(b.goes, a.goes))
	})
	return slices.CompactFunc(v.found, func(a, b Surveyed) bool { return a.Path == b.Path }), nil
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
	*Store
	SurveyRequest
	trees   *policy.Trees
	zones   map[string]zone
	target  Target
	found   []Surveyed
	counted int // against Most
}

// A zone is what a folder makes of the paths in it.
type zone struct {
	policy.Zone
	kind policy.Folder
}

func (v *surveyor) zoneOf(dir string) zone {
	if known, ok := v.zones[dir]; ok {
		return known
	}
	parent, _ := disk.Split(dir)
	z := v.zoneOf(parent)
	z.kind = v.trees.Judge(v.Policy, z.kind, dir)
	z.Zone = z.Enter(dir, z.kind)
	v.zones[dir] = z
	return z
}

func (v *surveyor) classify(entry *Surveyed) {
	dir := entry.Path
	if !entry.Stat.IsDir() {
		dir, _ = disk.Split(dir)
	}
	if z := v.zoneOf(dir); z.Tree != "" && !v.Policy.Keeps(entry.Path) {
		entry.Cache, entry.Unkept = z.Tree, z.Listed && (v.db == nil || !v.Pinned(entry.Path))
	}
}

// isBulk reports whether the entry is one of those that a regenerable tree has by the thousand.
func (e Surveyed) isBulk() bool {
	return e.Cache != "" && (e.Unkept || e.Stat.IsDir() || policy.IsBulk(e.Cache, e.Path))
}

func (v *surveyor) visitPath(path string) error {
	dir, name := disk.Split(path)
	folder, err := disk.OpenFolder(v.root, dir)
	if disk.Absent(err) {
		v.found = append(v.found, Surveyed{Path: path})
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
	case disk.Within(at.Path, policy.StoreName):
		return false, nil
	case disk.Absent(err):
		v.found = append(v.found, Surveyed{Path: at.Path})
		return false, nil
	case v.target.Sure && v.Policy.Protects(at.Path):
		return false, fmt.Errorf("%q: %w", at.Path, ErrProtected)
	case err != nil:
		return false, &fs.PathError{Op: "cannot read", Path: at.Path, Err: err}
	}
	entry := Surveyed{Path: at.Path, Stat: &stat, AttrsOnly: v.target.AttrsOnly, goes: v.target.Goes}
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
