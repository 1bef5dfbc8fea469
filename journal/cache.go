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

// LeftByTool reports whether the change is a tool's, and left this very file as it is.
func (c *Change) LeftByTool(stat *disk.Stat) bool {
	return c.ByTool && c.After != nil && c.After.ID == stat.ID && (stat.IsDir() || c.After.SameContent(stat))
}

// madeByTool reports whether the journal saw a tool write what the change replaces, and nobody touch it since.
func (s *Store) madeByTool(change *Change) bool {
	earlier, _ := s.History(HistoryQuery{Path: change.Path, Before: change.Seq, Limit: 1})
	return len(earlier) > 0 && earlier[0].LeftByTool(&change.Before.Stat) && earlier[0].Op != OpAppend && earlier[0].Op != OpSetAttrs && change.Before.Links == 1
}
