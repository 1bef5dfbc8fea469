package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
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
}

// A SurveyRequest asks what some targets hold.
type SurveyRequest struct {
	Targets []Target
	Policy  *policy.Policy
	// Most bounds the number of entries, if it is not 0.
	Most int
}

// A Surveyed is one entry of a target.
type Surveyed struct {
	Path string
	Stat *disk.Stat // nil if there is nothing at Path
	// Regenerable is the tree that the entry is, or lies in. Nothing in such an entry need be kept.
	Regenerable string
	AttrsOnly   bool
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
		return cmp.Or(disk.ComparePaths(b.Path, a.Path), falseFirst(a.AttrsOnly, b.AttrsOnly))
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
	trees  *policy.Trees
	zones  map[string]zone
	target Target
	found  []Surveyed
}

// A zone is what a folder makes of the paths in it.
type zone struct {
	kind   policy.Folder
	tree   string
	pinned bool
}

func (v *surveyor) zoneOf(dir string) zone {
	if known, ok := v.zones[dir]; ok {
		return known
	}
	parent, _ := disk.Split(dir)
	z := v.zoneOf(parent)
	above := z.kind
	if z.kind = v.trees.Inspect(v.Policy, dir); above == policy.Environment && z.kind == policy.Ordinary {
		z.kind = v.trees.ToolFolder(v.Policy, dir)
	}
	if z.kind == policy.Cache && z.tree == "" && !z.pinned {
		z.tree = dir
	} else if z.kind == policy.Repository {
		z.tree = ""
	}
	if z.tree != "" {
		if stat, err := disk.StatPath(v.root, dir); err != nil || v.rescues(dir, &stat) {
			z.tree, z.pinned = "", true
		}
	}
	v.zones[dir] = z
	return z
}

// rescues reports whether something in a regenerable tree is to be kept all the same.
func (v *surveyor) rescues(path string, stat *disk.Stat) bool {
	return v.Policy.Keeps(path) || v.db != nil && (v.Pinned(stat.ID) || v.PinnedPath(path))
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

// visit reports whether the entry is regenerable, with all that is in it.
func (v *surveyor) visit(at disk.Place) (regenerable bool, err error) {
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
	entry := Surveyed{Path: at.Path, Stat: &stat, AttrsOnly: v.target.AttrsOnly}
	if parent, _ := disk.Split(at.Path); stat.IsDir() {
		entry.Regenerable = v.zoneOf(at.Path).tree
	} else if tree := v.zoneOf(parent).tree; tree != "" && !v.rescues(at.Path, &stat) {
		entry.Regenerable = tree
	}
	if first := len(v.found); stat.IsDir() && v.target.Tree {
		if all, err := v.visitChildren(at); err != nil {
			return false, err
		} else if !all {
			entry.Regenerable = ""
		} else if entry.Regenerable != "" {
			v.found = v.found[:first]
		}
	}
	if at.Path != "" {
		v.found = append(v.found, entry)
	}
	if v.Most > 0 && len(v.found) > v.Most && entry.Regenerable == "" {
		return false, fmt.Errorf("it reaches over %d files", v.Most)
	}
	return entry.Regenerable != "", nil
}

func (v *surveyor) visitChildren(at disk.Place) (allRegenerable bool, err error) {
	var names []string
	dir, err := at.Open()
	if err == nil {
		defer unix.Close(dir)
		names, err = disk.List(dir)
	}
	if err != nil {
		return false, &fs.PathError{Op: "cannot read", Path: at.Path, Err: err}
	}
	allRegenerable = true
	for _, name := range names {
		regenerable, err := v.visit(disk.Place{Dir: dir, Name: name, Path: disk.Join(at.Path, name)})
		if err != nil {
			return false, err
		}
		allRegenerable = allRegenerable && regenerable
	}
	return allRegenerable, nil
}
