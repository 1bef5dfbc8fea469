package plan

import (
	"maps"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// checkUnchanged finds the files that are no longer as the changes left them.
// It goes by the files themselves, so it also sees edits made with no mount.
func (p *Plan) checkUnchanged() error {
	for _, n := range p.live() {
		file := n.File
		if file.Last == nil || file.LiveName() != n || p.expendable(n.Now) {
			continue
		}
		seen, err := p.look(n.Now)
		if err != nil {
			return err
		}
		if !seen.present() {
			continue
		}
		same, err := p.isAsLeft(n, seen)
		if err != nil {
			return err
		}
		if !same && (file.Made || file.Was == nil || !p.isAsItWas(file, n.Now, seen)) {
			p.conflict(n.Now, "it has changed since")
		}
	}
	return nil
}

func (p *Plan) isAsLeft(n *rewind.Name, seen sighting) (bool, error) {
	file, left := n.File, n.File.Left
	if n.IsDir() { // its entries are judged one by one
		return file.Was == nil || left == nil || left.Perm() == seen.Perm() || file.Was.Perm() == seen.Perm() || file.Unsure != nil, nil
	}
	if left != nil && left.ID.Is(seen.ID) && left.Ctime == seen.Ctime && left.SameContent(&seen.Stat) && left.Mode == seen.Mode {
		return true, nil
	}
	// What the next changes found there says exactly how the file was left.
	const few = 8
	later, err := p.Journal.History(journal.HistoryQuery{Path: n.Now, After: file.Last.Seq, Limit: few})
	if err != nil {
		return false, err
	}
	var next, kept *journal.Change
	for i := len(later) - 1; i >= 0; i-- {
		if change := &later[i]; change.Path == n.Now && change.Before != nil {
			if next = change; change.Replaces() {
				kept = change
			}
		}
	}
	if policy.IsGitIndex(n.Now) && seen.IsRegular() {
		if same, known := p.saysTheSame(n.Now, left, kept); same || !known {
			return true, nil
		}
	}
	if len(later) == 0 {
		if touched, err := p.touchedUnguarded(file, seen); touched || err != nil {
			return false, err
		}
	}
	var expected *disk.Stat
	switch {
	case left != nil && file.Unsure == nil:
		expected = &left.Stat
	case next != nil:
		expected = &next.Before.Stat
	case file.MayHaveLeft(&seen.Stat) && (left == nil || left.ID.Is(seen.ID)):
		return true, nil
	case left == nil:
		return false, nil
	default:
		expected = &left.Stat
	}
	if !expected.SameContent(&seen.Stat) || expected.Perm() != seen.Perm() {
		return false, nil
	}
	// Size and time can be forged, by `cp -p` for one. A later change that found
	// the file untouched has the rest on record.
	foundAsLeft := func(change *journal.Change) bool {
		return change != nil && change.Before.Ctime == expected.Ctime && change.Before.SameContent(expected)
	}
	if foundAsLeft(next) && !p.hasXattrs(n.Now, next.Before.Xattrs) {
		return false, nil
	}
	if foundAsLeft(kept) && kept.Content == journal.Kept && kept.Before.IsRegular() {
		return p.hasBytes(n.Now, locate.Source{Version: kept}, seen.Size), nil
	}
	return true, nil
}

// touchedUnguarded reports whether the file's change time, which nothing can
// set back, moved while no step was at work. A file with other links, or one
// that the mount has had to lend a permission, has its time moved harmlessly.
func (p *Plan) touchedUnguarded(file *rewind.File, seen sighting) (bool, error) {
	left := file.Left
	if left == nil || file.Unsure != nil || !seen.IsRegular() || left.ID != seen.ID || left.Links+seen.Links != 2 || seen.Perm()&0o600 != 0o600 {
		return false, nil
	}
	moved := seen.Ctime.Time()
	if moved.Before(p.Until) {
		return false, nil
	}
	for step, err := range journal.AllSteps(p.Journal) {
		if err != nil || step.ID < file.Last.Step {
			return err == nil, err
		}
		if step.Interrupted != nil || !moved.After(step.End.Time()) && moved.Add(locate.ClockSlack).After(step.Start.Time()) {
			return false, nil
		}
	}
	return true, nil
}

// saysTheSame compares a git index with how it was left, but for what git only caches in it.
func (p *Plan) saysTheSame(path string, left *journal.Outcome, kept *journal.Change) (same, known bool) {
	digest := func(fd int, err error) string {
		if err != nil {
			return ""
		}
		defer unix.Close(fd)
		return journal.IndexDigest(fd)
	}
	var then string
	if left != nil {
		then = left.IndexDigest
	}
	if then == "" && kept != nil {
		then = digest(p.Journal.OpenVersion(kept.Step, kept.Seq))
	}
	now := digest(disk.OpenPath(p.Root, path))
	return then == now, then != ""
}

// isAsItWas reports whether the file at path already has the content of the past.
func (p *Plan) isAsItWas(file *rewind.File, path string, seen sighting) bool {
	was := file.Was
	if !seen.present() || !was.SameContent(&seen.Stat) || was.Perm() != seen.Perm() {
		return false
	}
	switch {
	case was.Type() == unix.S_IFLNK:
		entry, ok := p.describe(path)
		return ok && entry.Target == was.Target
	case !was.IsRegular():
		return was.Rdev == seen.Rdev
	case was.Size == 0 || file.Source == nil:
		return true
	}
	from, problem := locate.Earlier(p.Journal, file)
	return problem == "" && p.hasBytes(path, from, was.Size)
}

func (p *Plan) describe(path string) (disk.Entry, bool) {
	fd, err := disk.OpenPath(p.Root, path)
	if err != nil {
		return disk.Entry{}, false
	}
	defer unix.Close(fd)
	entry, err := disk.Describe(fd)
	return entry, err == nil
}

func (p *Plan) hasXattrs(path string, want map[string]string) bool {
	entry, ok := p.describe(path)
	return !ok || sameXattrs(entry.Xattrs, want)
}

// sameXattrs passes over the label that the system gives each new file.
func sameXattrs(a, b map[string]string) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	delete(a, "security.selinux")
	delete(b, "security.selinux")
	return maps.Equal(a, b)
}

func (p *Plan) hasAttrs(path string, want *disk.Entry) bool {
	entry, ok := p.describe(path)
	return ok && entry.Mode == want.Mode && entry.UID == want.UID && entry.GID == want.GID &&
		entry.Mtime == want.Mtime && sameXattrs(entry.Xattrs, want.Xattrs)
}

// hasBytes compares the start of a file with a source's. A file that may not be
// read is taken at its size and time.
func (p *Plan) hasBytes(path string, from locate.Source, size int64) bool {
	if from.Path == path && !p.Outside {
		return true
	}
	liveFD, err := locate.OpenRegular(p.Root, path)
	if err != nil {
		return true
	}
	live := journal.FileContent(liveFD)
	defer live.Close()
	kept, err := from.Open(p.Journal)
	if err != nil {
		return false
	}
	defer kept.Close()
	return live.SameStart(kept, size)
}
