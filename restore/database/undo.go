package database

import (
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// Align makes an undo of some parts of a database answer for the others. One that has
// changed since is a conflict, and if that is forced, it goes back to the same moment.
func Align(j locate.Journal, tree *rewind.Tree) error {
	j = locate.NewMemo(j)
	var visit func(dir *rewind.Name, path string) error
	visit = func(dir *rewind.Name, path string) error {
		oldest := map[string]*journal.Change{}
		for _, n := range dir.Entries() {
			at := disk.Join(path, n.Base)
			if err := visit(n, at); err != nil {
				return err
			}
			if database, _ := policy.DatabaseOf(n.Base); WasPart(j, at, n.File) && (oldest[database] == nil || n.File.Source.Seq < oldest[database].Seq) {
				oldest[database] = n.File.Source
			}
		}
		for database, change := range oldest {
			for _, part := range policy.DatabaseParts(database) {
				if err := alignPart(j, tree, dir, part, change); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return visit(tree.Root, "")
}

// alignPart has an entry of dir, unless the undo sees to it, be as it was before a change.
func alignPart(j locate.Journal, tree *rewind.Tree, dir *rewind.Name, base string, change *journal.Change) (err error) {
	now := disk.Join(dir.Now, base)
	if dir.Gone {
		now = disk.Join(dir.OldPlace(), base)
	}
	child, mentioned := dir.Children[base]
	if child != nil || tree.Live[now] != nil || strings.HasSuffix(base, policy.LogIndex) {
		return nil
	}
	var held locate.Occupant
	if !mentioned && !dir.Gone {
		if held, err = PartBefore(j, disk.Join(dir.Path(), base), change); err != nil || held.Path == now {
			return err
		}
	}
	stat, err := disk.StatPath(j.Root(), now)
	there := err == nil && stat.IsRegular() && stat.Size > 0
	switch _, isLog := policy.DatabaseOf(base); {
	case held.File != nil && held.Problem == "" && held.File.Was.IsRegular() && held.File.Was.Size > 0:
		n := &rewind.Name{Gone: true, MayReplace: true}
		n.Bind(held.File)
		if dir.Put(base, n); there && stat.Size == held.File.Was.Size && locate.Same(j, held.Source, locate.Source{Path: now}, &stat) {
			return nil // a later recovery has made it so again
		}
	case !there:
		return nil
	case !isLog:
		return &Error{Path: now}
	default:
		tree.AddMade(now, unix.S_IFREG) // the stale log is kept, like all that a recovery replaces
	}
	tree.ChangedBetween = append(tree.ChangedBetween, now)
	return nil
}
