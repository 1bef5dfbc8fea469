package plan

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/policy"
	"guardfs/restore/internal/rewind"
)

// findSiblings looks for the remaining links of files that lost one, so that
// the name comes back as a link and not as a copy. A file does not know its
// other names, so this alone walks the workspace, and only when it must.
func (p *Plan) findSiblings() error {
	if p.Outside {
		return nil
	}
	type look struct {
		size  int64
		mtime disk.Time
	}
	wanted := map[look][]*rewind.File{}
	want := func(file *rewind.File) {
		if file.Elsewhere && !file.Made && file.Left != nil && liveName(file) == nil {
			key := look{file.Left.Size, file.Left.Mtime}
			if !slices.Contains(wanted[key], file) {
				wanted[key] = append(wanted[key], file)
			}
		}
	}
	var collect func(dir *rewind.Name)
	collect = func(dir *rewind.Name) {
		for _, n := range dir.Entries() {
			want(n.File)
			collect(n)
		}
	}
	collect(p.tree.Root)
	for _, file := range slices.Concat(p.tree.Unnamed, p.tree.Unlinked) {
		want(file)
	}
	if len(wanted) == 0 {
		return nil
	}
	missing := 0
	for _, files := range wanted {
		missing += len(files)
	}
	lookalikes := map[*rewind.File][]lookalike{}
	p.walk(p.Root, "", func(path string, stat *disk.Stat) (more bool) {
		for _, file := range wanted[look{stat.Size, stat.Mtime}] {
			switch {
			case liveName(file) != nil || stat.Mode != file.Left.Mode:
			case stat.ID.Is(file.Left.ID):
				p.addSibling(file, path)
				missing--
			case stat.Ctime.Time().Add(clockSlack).After(file.Last.Time.Time()):
				lookalikes[file] = append(lookalikes[file], lookalike{path, stat.ID.Inode})
			}
		}
		return missing > 0
	})
	return p.findReborn(lookalikes)
}

// File times come from a coarser clock than the journal's.
const clockSlack = 20 * time.Millisecond

// A lookalike is a younger file with a lost link's size, time and mode.
type lookalike struct {
	path  string
	inode uint64
}

// findReborn knows the links that were deleted later, and that a recovery has
// since made again as new files. A mere copy must not be taken for one.
func (p *Plan) findReborn(lookalikes map[*rewind.File][]lookalike) error {
	maps.DeleteFunc(lookalikes, func(file *rewind.File, _ []lookalike) bool { return liveName(file) != nil })
	oldest := journal.Newest
	for file := range lookalikes {
		oldest = min(oldest, file.Last.Step)
	}
	diedAt, rebornAt := map[disk.ID]string{}, map[uint64]string{}
	for step, err := range journal.AllSteps(p.Journal) {
		if err != nil {
			return err
		}
		if step.ID < oldest {
			break
		}
		for change, err := range journal.AllChanges(p.Journal, step.ID) {
			if err != nil {
				return err
			}
			if (change.Op == journal.OpDelete || change.Op == journal.OpRename) && change.Before != nil && change.Before.Links == 1 {
				diedAt[change.Before.ID] = change.Path
			} else if change.Op == journal.OpCreate && change.After != nil {
				if _, reused := rebornAt[change.After.ID.Inode]; !reused && step.Kind.Recovers() {
					rebornAt[change.After.ID.Inode] = change.Path
				} else if !reused {
					rebornAt[change.After.ID.Inode] = ""
				}
			}
		}
	}
	for file, candidates := range lookalikes {
		candidates = slices.DeleteFunc(candidates, func(c lookalike) bool {
			return rebornAt[c.inode] == "" || file.Source != nil && file.Source == file.Last && !p.holds(c.path, file)
		})
		path, died := diedAt[file.Left.ID]
		best := slices.IndexFunc(candidates, func(c lookalike) bool { return rebornAt[c.inode] == path })
		if best < 0 && !slices.ContainsFunc(candidates, func(c lookalike) bool { return c.inode != candidates[0].inode }) {
			best = len(candidates) - 1
		}
		if died && best >= 0 {
			p.addSibling(file, candidates[best].path)
		}
	}
	return nil
}

func (p *Plan) holds(path string, file *rewind.File) bool {
	seen, err := p.look(path)
	return err == nil && p.isAsItWas(file, path, seen)
}

func (p *Plan) addSibling(file *rewind.File, path string) {
	if known := p.tree.Live[path]; known != nil {
		if known.File.Was == nil && !known.File.Made {
			known.Bind(file)
		}
		return
	}
	p.tree.AddLive(path, 0).Bind(file)
}

// walk visits all but folders, and passes over what it cannot read.
func (p *Plan) walk(dir int, path string, visit func(path string, stat *disk.Stat) (more bool)) bool {
	names, _ := disk.List(dir)
	for _, name := range names {
		stat, err := disk.StatAt(dir, name)
		if err != nil || path == "" && name == policy.StoreName {
			continue
		}
		more := true
		if !stat.IsDir() {
			more = visit(disk.Join(path, name), &stat)
		} else if child, err := disk.OpenFolder(dir, name); err == nil {
			more = p.walk(child, disk.Join(path, name), visit)
			unix.Close(child)
		}
		if !more {
			return false
		}
	}
	return true
}
