package rewind

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// A history is made-up changes, oldest first.
type history struct {
	changes []journal.Change
}

// recorded numbers the changes, and gives those that name no step to step 1.
func recorded(changes ...journal.Change) history {
	for i := range changes {
		changes[i].Seq, changes[i].Step = uint64(i+1), max(changes[i].Step, 1)
	}
	return history{changes: changes}
}

func (h history) Changes(step journal.StepID, before uint64, limit int) (page []journal.Change, _ error) {
	for _, change := range slices.Backward(h.changes) {
		if change.Step == step && change.Seq < before && len(page) < limit {
			page = append(page, change)
		}
	}
	return page, nil
}

func (h history) rewound(t *testing.T) *Tree {
	t.Helper()
	tree, err := Steps(t.Context(), h, []journal.Step{{ID: 2}, {ID: 1}})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func file(inode uint64, size int64) disk.Stat {
	return disk.Stat{Mode: unix.S_IFREG | 0o644, Links: 1, ID: disk.ID{Inode: inode}, Size: size, Mtime: disk.Time{Sec: size}}
}

func folder(inode uint64) disk.Stat {
	return disk.Stat{Mode: unix.S_IFDIR | 0o755, Links: 2, ID: disk.ID{Inode: inode}}
}

func withMode(stat disk.Stat, perm uint32) disk.Stat {
	stat.Mode = stat.Type() | perm
	return stat
}

func created(path string, after disk.Stat) journal.Change {
	return journal.Change{Op: journal.OpCreate, Path: path, Type: after.Type(), After: &journal.Outcome{Stat: after}}
}

func deleted(path string, before disk.Stat) journal.Change {
	return journal.Change{Op: journal.OpDelete, Path: path, Before: &disk.Entry{Stat: before}, Content: journal.Kept}
}

func modified(op journal.Op, path string, before, after disk.Stat) journal.Change {
	change := journal.Change{Op: op, Path: path, Before: &disk.Entry{Stat: before}, After: &journal.Outcome{Stat: after}}
	if op == journal.OpOverwrite {
		change.Content = journal.Kept
	}
	return change
}

func moved(from, to string, stat disk.Stat) journal.Change {
	return journal.Change{Op: journal.OpRename, From: from, Path: to, After: &journal.Outcome{Stat: stat}}
}

func over(move journal.Change, op journal.Op, before disk.Stat) journal.Change {
	move.Op, move.Before, move.Content = op, &disk.Entry{Stat: before}, journal.Kept
	return move
}

func inStep2(change journal.Change) journal.Change {
	change.Step = 2
	return change
}

func describeNet(tree *Tree) string {
	var parts []string
	for _, d := range tree.Net() {
		part := fmt.Sprintf("%s %s", d.Effect, d.Path)
		if d.To != "" {
			part += " to " + d.To
		}
		if d.Size > 0 {
			part += fmt.Sprintf(" (%d)", d.Size)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

// describePast says where each earlier name is now, and which change has its bytes.
func describePast(dir *Name) (parts []string) {
	for _, n := range dir.Entries() {
		part := n.Path() + " at " + n.Now
		if n.Gone {
			part = n.Path() + " gone"
		}
		if source := n.File.Source; source != nil && !n.IsDir() {
			part += fmt.Sprintf(", version %d", source.Seq)
		}
		parts = append(append(parts, part), describePast(n)...)
	}
	return parts
}

func TestModel(t *testing.T) {
	const overwrite, grow, setAttrs = journal.OpOverwrite, journal.OpAppend, journal.OpSetAttrs
	for name, c := range map[string]struct {
		history                   history
		net, past, changedBetween string
	}{
		"nothing": {},
		"a delete": {
			history: recorded(deleted("d/a", file(1, 5))),
			net:     "deleted d/a (5)", past: "d at d; d/a gone, version 1",
		},
		"a new file": {history: recorded(created("a", file(1, 5))), net: "created a (5)"},
		"a file that came and went": {
			history: recorded(created("a", file(1, 5)), deleted("a", file(1, 5))),
			net:     "temporary a (5)",
		},
		"the first of two overwrites has the bytes": {
			history: recorded(modified(overwrite, "a", file(1, 5), file(1, 6)), modified(overwrite, "a", file(1, 6), file(1, 7))),
			net:     "overwritten a (5)", past: "a at a, version 1",
		},
		"an append": {
			history: recorded(modified(grow, "a", file(1, 5), file(1, 9))),
			net:     "appended a (5)", past: "a at a, version 1",
		},
		"a later version starts with the bytes before an append": {
			history: recorded(modified(grow, "a", file(1, 5), file(1, 9)), modified(overwrite, "a", file(1, 9), file(1, 2))),
			net:     "overwritten a (5)", past: "a at a, version 2",
		},
		"a change of mode": {
			history: recorded(modified(setAttrs, "a", file(1, 5), withMode(file(1, 5), 0o600))),
			net:     "altered a (5)", past: "a at a",
		},
		"a mode that is set back": {
			history: recorded(
				modified(setAttrs, "a", file(1, 5), withMode(file(1, 5), 0o600)),
				modified(setAttrs, "a", withMode(file(1, 5), 0o600), file(1, 5))),
			past: "a at a",
		},
		"two moves are one": {
			history: recorded(moved("a", "b", file(1, 5)), moved("b", "c", file(1, 5))),
			net:     "moved a to c", past: "a at c",
		},
		"a move there and back": {history: recorded(moved("a", "b", file(1, 5)), moved("b", "a", file(1, 5))), past: "a at a"},
		"a delete goes by the name before its folder moved": {
			history: recorded(moved("d", "e", folder(9)), deleted("e/a", file(1, 5))),
			net:     "moved d to e; deleted d/a (5)", past: "d at e; d/a gone, version 2",
		},
		"an editor's save": {
			history: recorded(created("a~", file(2, 7)), over(moved("a~", "a", file(2, 7)), journal.OpRename, file(1, 5))),
			net:     "overwritten a (5)", past: "a gone, version 2",
		},
		"a delete and a new file at its path": {
			history: recorded(deleted("a", file(1, 5)), created("a", file(2, 7))),
			net:     "overwritten a (5)", past: "a gone, version 1",
		},
		"a folder in a file's place": {
			history: recorded(deleted("a", file(1, 5)), created("a", folder(9))),
			net:     "deleted a (5); created a", past: "a gone, version 1",
		},
		"a whole folder": {
			history: recorded(deleted("d/a", file(1, 5)), deleted("d", folder(9))),
			net:     "deleted d; deleted d/a (5)", past: "d gone; d/a gone, version 1",
		},
		"an exchange": {
			history: recorded(over(moved("a", "b", file(1, 5)), journal.OpExchange, file(2, 7))),
			net:     "moved a to b; moved b to a", past: "a at b; b at a",
		},
		"git's lock is no news": {history: recorded(created(".git/index.lock", file(1, 5))), past: ".git at .git"},
		"steps that ran at once go by the order of their changes": {
			history: recorded(moved("a", "b", file(1, 5)), inStep2(moved("b", "c", file(1, 5))), deleted("c", file(1, 5))),
			net:     "deleted a (5)", past: "a gone, version 3",
		},
		"an edit that no record tells of": {
			history: recorded(modified(overwrite, "a", file(1, 5), file(1, 6)), inStep2(modified(overwrite, "a", file(1, 8), file(1, 9)))),
			net:     "overwritten a (5)", past: "a at a, version 1", changedBetween: "a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := c.history.rewound(t)
			if got := describeNet(tree); got != c.net {
				t.Errorf("the net changes are %q, want %q", got, c.net)
			}
			if got := strings.Join(describePast(tree.Root), "; "); got != c.past {
				t.Errorf("the past is %q, want %q", got, c.past)
			}
			if got := strings.Join(tree.ChangedBetween, " "); got != c.changedBetween {
				t.Errorf("changed in between: %q, want %q", got, c.changedBetween)
			}
		})
	}
}

func TestTwoLinksShareOneFile(t *testing.T) {
	linked := file(1, 5)
	linked.Links = 2
	tree := recorded(deleted("a", linked), deleted("b", file(1, 5))).rewound(t)
	if a, b := tree.At("a").File, tree.At("b").File; a != b || a.Elsewhere {
		t.Errorf("a has %+v and b has %+v; want one file with no other name", a, b)
	}
	if alone := recorded(deleted("a", linked)).rewound(t).At("a").File; !alone.Elsewhere {
		t.Error("a file that lost one of two links is not known to live on")
	}
}

func manyDeletes(count int) history {
	changes := make([]journal.Change, count)
	for i := range changes {
		changes[i] = deleted(fmt.Sprint(i), file(uint64(i+1), 1))
	}
	return recorded(changes...)
}

func TestEveryPageIsRead(t *testing.T) {
	const twoSmallPages = 4 + 64
	for _, count := range []int{4, 5, twoSmallPages, twoSmallPages + largestPage, twoSmallPages + 2*largestPage + 1} {
		if got := len(manyDeletes(count).rewound(t).Deletes); got != count {
			t.Errorf("%d of %d changes were played", got, count)
		}
	}
}

func TestOnlyFillsItsPages(t *testing.T) {
	some := Only(manyDeletes(3000), func(change *journal.Change) bool { return change.Seq%1000 == 1 })
	page, err := some.Changes(1, math.MaxUint64, 2)
	if err != nil || len(page) != 2 || page[0].Seq != 2001 || page[1].Seq != 1001 {
		t.Errorf("got %+v, %v; want changes 2001 and 1001", page, err)
	}
}
