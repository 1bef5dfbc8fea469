package restore

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/rewind"
)

// An Item is what happened, or will happen, to one path.
type Item struct {
	Effect journal.Effect
	Path   string
	To     string // where it moved
	Type   uint32 // its S_IFMT bits; 0 if unknown
	Size   int64
	Code   policy.Code // why it was refused
	// ByTool means that a package manager or a compiler took the file, from its own tree.
	ByTool bool
}

// IsDir reports whether the path is a folder's.
func (i Item) IsDir() bool { return i.Type == unix.S_IFDIR }

// BearsOn reports whether the item is at or below one of the paths, or is the move of a folder above one.
func (i Item) BearsOn(paths []string) bool {
	return withinAny(i.Path, paths) || i.To != "" && (withinAny(i.To, paths) || i.IsDir() && (holdsAny(i.Path, paths) || holdsAny(i.To, paths)))
}

func items(differences []rewind.Difference) []Item {
	found := make([]Item, len(differences))
	for i, d := range differences {
		found[i] = Item{Effect: d.Effect, Path: d.Path, To: d.To, Type: d.Type, Size: d.Size, Code: d.Code}
		found[i].ByTool = d.Name != nil && d.Name.File.Source.ToolsOwn("")
	}
	return found
}

// Net returns what the steps did, all told, sorted by path.
func Net(ctx context.Context, j journal.ChangeLister, steps ...journal.Step) ([]Item, error) {
	tree, err := rewind.Steps(ctx, j, steps)
	if err != nil {
		return nil, err
	}
	return items(tree.Net()), nil
}

// SortByPath puts items in the order in which they are listed and folded.
func SortByPath(items []Item) {
	slices.SortStableFunc(items, func(a, b Item) int { return disk.ComparePaths(a.Path, b.Path) })
}

// gitFolder returns the .git folder that holds path, or "".
func gitFolder(path string) string {
	if at := strings.Index("/"+path, "/.git/"); at >= 0 {
		return path[:at+len(".git")]
	}
	return ""
}

// belongsToGit reports whether path is a .git or lies in one.
func belongsToGit(path string) bool { return policy.InGitFolder(path + "/") }

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return disk.Within(path, folder) })
}

func holdsAny(folder string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return disk.Within(path, folder) })
}
