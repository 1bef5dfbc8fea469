package restore

import (
	"slices"

	"guardfs/journal/disk"
	"guardfs/restore/internal/rewind"
)

// noteUnkept decides which trees an undo leaves something missing in. A tool's own cache file is no loss
// while other work is taken back, since the tool makes it again from that work. By itself, it is all that was asked for.
func (p *Plan) noteUnkept(unkept rewind.Unkept) {
	p.Regenerable = slices.Compact(slices.Sorted(slices.Values(slices.Concat(unkept.Missing, unkept.Regenerated))))
	otherWork := slices.ContainsFunc(p.Actions, func(action Item) bool {
		inCache := slices.ContainsFunc(unkept.Regenerated, func(tree string) bool { return disk.Within(action.Path, tree) })
		return action.Effect == Restored || action.Effect == MovedBack || !inCache
	})
	for _, tree := range p.Regenerable {
		if !otherWork || slices.Contains(unkept.Missing, tree) {
			p.shortfalls = append(p.shortfalls, gap(tree, "it counts as regenerable, and some of it was not kept or has expired; run the tool that made it"))
		}
	}
}
