package plan

import (
	"slices"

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
	p.walk(p.Root, "", func(path string, stat *disk.Stat) (more bool) {
		key := look{stat.Size, stat.Mtime}
		for i, file := range wanted[key] {
			if p.isSibling(file, path, stat) {
				p.addSibling(file, path)
				if wanted[key] = slices.Delete(wanted[key], i, i+1); len(wanted[key]) == 0 {
					delete(wanted, key)
				}
				break
			}
		}
		return len(wanted) > 0
	})
	return nil
}

// isSibling also knows a link that an undo has since made again, as a new file.
func (p *Plan) isSibling(file *rewind.File, path string, stat *disk.Stat) bool {
	if stat.Mode != file.Left.Mode {
		return false
	}
	if stat.ID == file.Left.ID {
		return true
	}
	changes, _ := p.Journal.History(journal.HistoryQuery{Path: path, After: file.Last.Seq, Only: journal.ContentLoss, Limit: 1})
	return len(changes) > 0 && changes[0].Before.ID == file.Left.ID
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
