package journal

import (
	"slices"

	"guardfs/internal/disk"
)

// classify gives a recovery's change the tree that it is in, and notes a version that may expire early.
func (step *Step) classify(change *Change) {
	for dir := change.Path; change.Cache == "" && len(step.Caches) > 0 && dir != ""; dir, _ = disk.Split(dir) {
		if _, found := slices.BinarySearch(step.Caches, dir); found {
			change.Cache = dir
		}
	}
	step.HoldsCache = step.HoldsCache || change.Cache != "" && change.Content == Kept
}

// ToolsOwn reports whether the change is a tool's in its tree, and the path that was asked about
// does not name that tree. Every build makes such changes, so they would bury what a person looks for.
func (c *Change) ToolsOwn(asked string) bool {
	return c != nil && c.ByTool && !disk.Within(asked, c.Cache)
}

// Left reports whether the change left this very file as it is.
func (c *Change) Left(stat *disk.Stat) bool {
	return c.After != nil && c.After.ID == stat.ID && (stat.IsDir() || c.After.SameContent(stat))
}

// madeByTool reports whether the journal saw a tool write what the change replaces, and nobody touch it since.
func (s *Store) madeByTool(change *Change) bool {
	earlier, _ := s.History(HistoryQuery{Path: change.Path, Before: change.Seq, Limit: 1})
	return len(earlier) > 0 && earlier[0].ByTool && earlier[0].Left(&change.Before.Stat) && earlier[0].Op != OpAppend && earlier[0].Op != OpSetAttrs && change.Before.Links == 1
}
