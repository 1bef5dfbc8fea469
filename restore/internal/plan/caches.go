package plan

import (
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
)

// isToolsWork reports whether path is as the tool of a regenerable tree left it, with all that it holds, or is
// a tree that goes unkept. A later build or install is then no reason to ask: the recovery keeps what it replaces.
func (p *Plan) isToolsWork(path string) bool {
	if p.Outside || p.movesBack(path) {
		return false
	}
	changes, _ := p.Journal.History(journal.HistoryQuery{Path: path, Limit: 1})
	var last journal.Change
	if len(changes) > 0 {
		last = changes[0]
	}
	if last.Code == policy.AllowRegenerable && last.Op >= journal.OpRebuild {
		return true
	}
	// No record says who worked outside guardfs, so there the place decides.
	built := p.isBuilt(path, len(changes) > 0)
	seen, err := p.look(path)
	switch {
	case err != nil || len(changes) == 0 && p.cacheOf(path) == "":
		return false
	case !seen.present():
		return last.ByTool || built
	case !seen.IsDir() && last.Left(&seen.Stat):
		return last.ByTool
	case !seen.IsDir():
		return built
	}
	// A tool makes the root of its tree before that is known for one.
	names, err := locate.List(p.Root, path)
	for _, name := range names {
		if !p.isToolsWork(disk.Join(path, name)) {
			return false
		}
	}
	return err == nil && (last.ByTool || built || len(names) > 0)
}

// isBuilt reports whether a path lies where every build writes. Among its results, only a name that is on record counts.
func (p *Plan) isBuilt(path string, onRecord bool) bool {
	tree := p.cacheOf(path)
	return tree != "" && (policy.IsIntermediate(tree, path) || onRecord && policy.IsOutput(tree, path))
}

func (p *Plan) cacheOf(path string) string {
	for ; path != ""; path, _ = disk.Split(path) {
		if _, found := slices.BinarySearch(p.Caches, path); found {
			break
		}
	}
	return path
}

// movesBack reports whether the changes brought path from somewhere else, so that it is more than a tool's file.
func (p *Plan) movesBack(path string) bool {
	for ; path != ""; path, _ = disk.Split(path) {
		if n := p.tree.Live[path]; n != nil && !n.Made && n.Parent != nil && n.Now != n.OldPlace() {
			return true
		}
	}
	return false
}
