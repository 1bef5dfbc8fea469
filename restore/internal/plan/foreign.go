package plan

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/restore/internal/rewind"
)

// Root in a container leaves files and folders that the workspace's owner may replace or rename, but not write in.

// isForeign reports whether what is at a path is another user's, and closed to this one's writes.
func (p *Plan) isForeign(path string, seen liveEntry) bool {
	return seen.present() && int(seen.UID) != unix.Geteuid() && errors.Is(p.checkAccess(path, false), unix.EACCES)
}

// replaceForeignFiles has such a file made anew, where it would have been rewritten.
func (p *Plan) replaceForeignFiles(live []*rewind.Name) error {
	for _, n := range live {
		if n.Made || !n.File.Rewritten || !p.placed[n] {
			continue
		}
		seen, err := p.look(n.Now)
		if err != nil {
			return err
		}
		if seen.IsRegular() && seen.Links == 1 && seen.Perm()&0o004 != 0 && p.isForeign(n.Now, seen) && !p.isAsItWas(n.File, n.Now, seen) {
			n.Gone = true
			p.displaced[p.tree.AddMade(n.Now, unix.S_IFREG)] = n.Now == n.OldPlace()
		}
	}
	return nil
}

// abandonForeignFolders leaves such a folder that the changes made, since it cannot be emptied. One that is in the way gets another name.
func (p *Plan) abandonForeignFolders(live []*rewind.Name) error {
	for i := 0; i < len(live); i++ {
		dir := live[i]
		if !dir.Made || !dir.IsDir() {
			continue
		}
		seen, err := p.look(dir.Now)
		if err != nil {
			return err
		}
		if !p.isForeign(dir.Now, seen) {
			continue
		}
		end := i + 1
		for end < len(live) && disk.Within(live[end].Now, dir.Now) {
			end++
		}
		// An empty one can be removed, and nothing that was moved into one can be had back.
		if end == i+1 || slices.ContainsFunc(live[i:end], func(n *rewind.Name) bool { return p.placed[n] }) {
			continue
		}
		for _, n := range live[i+1 : end] {
			n.Made = false
		}
		p.keepWithParents(dir)
		p.abandoned, i = append(p.abandoned, dir), end-1
	}
	return nil
}

func (a *applier) tellOfAbandoned() {
	for _, n := range a.abandoned {
		a.warn(a.positions[n].path(), "the steps made this folder, but only its owner or root can remove it")
	}
}
