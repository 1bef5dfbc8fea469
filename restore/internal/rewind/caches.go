package rewind

import (
	"maps"
	"slices"

	"guardfs/journal"
	"guardfs/policy"
)

// Unkept names the regenerable trees in which the past cannot be had.
type Unkept struct {
	// Missing are those with changes that were not kept, or whose versions went ahead of their step.
	Missing []string
	// Regenerated are those in which a tool replaced files of its own cache.
	Regenerated []string
}

// SetAsideUnkept takes out of the past what regenerable trees have lost, so that all the rest can come back.
// A cache file that a tool replaced is to be removed: the tool would trust one that is newer than its source.
func (t *Tree) SetAsideUnkept() Unkept {
	missing, regenerated := map[string]bool{}, map[string]bool{}
	for n := range t.Root.All {
		switch source := n.File.Source; {
		case n.Regenerable:
			missing[n.Path()] = true
		case source == nil || source.Cache == "":
		case source.Regenerated():
			regenerated[source.Cache] = true
			n.Made, n.File.Made = true, true
			n.Lift()
		case source.Content == journal.Purged && source.Code != policy.PurgedByPerson:
			missing[source.Cache] = true
			t.leaveAsItIs(n)
		}
	}
	return Unkept{slices.Sorted(maps.Keys(missing)), slices.Sorted(maps.Keys(regenerated))}
}

func (t *Tree) leaveAsItIs(n *Name) {
	if !n.Gone {
		n.File.Was, n.File.Rewritten = nil, false
		return
	}
	if successor := t.Live[n.OldPlace()]; successor != nil && !successor.IsDir() {
		successor.Made = false
	}
	n.Lift()
}

// Caches returns the regenerable trees that hold what the changes left, or held what they took, sorted.
func (t *Tree) Caches() []string {
	trees := map[string]bool{}
	for _, n := range t.Live {
		if last := n.File.Last; last != nil && last.Cache != "" {
			trees[last.Cache] = true
		} else if n.Regenerable {
			trees[n.Now] = true
		}
	}
	for _, change := range t.Deletes {
		if change.Cache != "" {
			trees[change.Cache] = true
		}
	}
	return slices.Sorted(maps.Keys(trees))
}

// isToolsRoutine reports whether a tool only filled or refreshed its tree by this name, which is no news.
func (t *Tree) isToolsRoutine(n *Name) bool {
	last, source := n.File.Last, n.File.Source
	switch {
	case last == nil || !last.ByTool || n.Gone && last.Op == journal.OpDelete:
		return false
	case source != nil && !n.Made && !n.File.Made:
		return source.Regenerated()
	}
	root := t.Live[last.Cache]
	return root == nil || !root.Made
}
