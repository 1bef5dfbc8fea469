package restore

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// deletesOf takes a final slash for a folder.
func deletesOf(paths []string) (items []Item) {
	for _, path := range paths {
		item := Item{Effect: journal.Deleted, Path: path, Size: 1}
		if folder, isDir := strings.CutSuffix(path, "/"); isDir {
			item = Item{Effect: journal.Deleted, Path: folder, Type: unix.S_IFDIR}
		}
		items = append(items, item)
	}
	slices.SortFunc(items, func(a, b Item) int { return disk.ComparePaths(a.Path, b.Path) })
	return items
}

func TestFoldIsAsExactAsThereIsRoomFor(t *testing.T) {
	for paths, want := range map[string]string{
		"d/a d/b d/c":                 "d/a d/b d/c",
		"d/e/a d/e/b d/e/c d/e/d":     "in d/e/",
		"d/a d/a/b":                   "d/a d/a/b",
		"d/ d/a d/b":                  "d/",
		"d/a/1 d/a/2 d/a/3 d/b/1 d/c": "in d/a/ d/b/1 d/c",
		"d/1 d/2 d/3 d.x dd/1":        "in d/ d.x dd/1",
		"a b c z/1 z/2":               "a b in z/ +1",
		".git/index .git/HEAD z":      "z in .git/",
		".git/1 .git/2 a b c":         "a b c +1",
		".git/ .git/1 a b c":          "a b .git/ +1",
		"d/ d/.git/ d/.git/HEAD":      "d/",
		"a/a/ a/a a/a/b":              "a/a/ a/a a/a/b",
	} {
		folding := Fold(deletesOf(strings.Fields(paths)), 3)[journal.Deleted]
		var words []string
		for _, group := range folding.Groups {
			if group.Item == nil {
				words = append(words, "in")
			}
			words = append(words, group.Path)
		}
		if folding.More > 0 {
			words = append(words, fmt.Sprint("+", folding.More))
		}
		if got := strings.Join(words, " "); got != want {
			t.Errorf("%s folds to %q, want %q", paths, got, want)
		}
	}
}

func TestFoldCountsEachItemOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		paths := rapid.SliceOfN(rapid.StringMatching(`((a|b|a\.b|\.git)/){0,3}(a|b|c|\.git)/?`), 1, 60).Draw(t, "paths")
		most := rapid.IntRange(1, 10).Draw(t, "most")
		folding := Fold(deletesOf(paths), most)[journal.Deleted]
		sum := folding.Rest
		for _, group := range folding.Groups {
			sum.add(group)
		}
		if sum.Count() != len(paths) || sum.Bytes != int64(sum.Files) || len(folding.Groups) > most {
			t.Fatalf("%+v", folding)
		}
	})
}
