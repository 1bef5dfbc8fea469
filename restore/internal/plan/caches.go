package plan

import (
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
)

// isToolsWork reports whether path is as the tool of a regenerable tree left it, with all that it holds, or is
// a tree that goes unkept. A later build or install is then no reason to ask: the recovery keeps what it replaces.
func (p *Plan) isToolsWork(path string) bool {
	changes, _ := p.Journal.History(journal.HistoryQuery{Path: path, Limit: 1})
	if len(changes) == 0 || p.Outside || p.movesBack(path) {
		return false
	}
	last := &changes[0]
	if last.Code == policy.AllowRegenerable && last.Op >= journal.OpRebuild {
		return true
	}
	seen, err := p.look(path)
	switch {
	case err != nil:
		return false
	case !seen.present():
		return last.ByTool
	case !seen.IsDir():
		return last.LeftByTool(&seen.Stat)
	}
	// A tool makes the root of its tree before that is known for one.
	fd, err := disk.OpenPath(p.Root, path)
	if err != nil {
		return false
	}
	names, err := disk.List(fd)
	unix.Close(fd)
	for _, name := range names {
		if !p.isToolsWork(disk.Join(path, name)) {
			return false
		}
	}
	return err == nil && (last.ByTool || len(names) > 0)
}

// movesBack reports whether the changes brought path from somewhere else, so that it is more than a tool's file.
func (p *Plan) movesBack(path string) bool {
	for ; path != ""; path, _ = disk.Split(path) {
		if n := p.tree.Live[path]; n != nil && !n.Made && n.Parent != nil && n.Now != n.Spot() {
			return true
		}
	}
	return false
}
