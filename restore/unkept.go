package restore

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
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
			p.shortfalls = append(p.shortfalls, shortfall(tree, "it counts as regenerable, and some of it was not kept or has expired; run the tool that made it"))
		}
	}
}

// noteDiscarded notes a shortfall for each listed tree that the steps took from the folders that are asked for.
func (f *finder) noteDiscarded(losses []loss) error {
	steps := map[journal.StepID]bool{}
	for _, l := range losses {
		if l.file.Type == unix.S_IFDIR || !slices.Contains(f.Paths, l.path) {
			steps[l.step] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(steps)) {
		step, err := f.step(id)
		if err != nil {
			return err
		}
		replayed, err := f.replay(step)
		if err != nil {
			return err
		}
		for _, d := range replayed.net {
			holds := func(folder string) bool { return disk.Within(d.Path, folder) }
			if d.Effect == journal.Discarded && (len(f.Paths) == 0 || slices.ContainsFunc(f.Paths, holds)) {
				f.shortfalls = append(f.shortfalls, shortfall(d.Path, "it is listed as regenerable, so what step %d took from it was not kept; run the tool that made it", id))
			}
		}
	}
	return nil
}
