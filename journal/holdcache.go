package journal

import (
	"slices"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// A hold copies the bulk of regenerable trees up to these limits, since more would delay or block the command.
// The rest it links. That keeps a file from a delete or a replacement, but not from a write in place.
const (
	maxBulkFiles = 1000
	maxBulkBytes = 256 << 20
)

// chooseLinks marks the bulk that there is no room to copy. The room goes
// to files that the command may write to, first to those that changed last.
func chooseLinks(entries []Surveyed, targets []Target, room int64) {
	written := map[string]bool{}
	for _, target := range targets {
		written[target.Path] = !target.Vague && !target.Goes || written[target.Path]
	}
	var bulk []*Surveyed
	var bytes int64
	for i := range entries {
		if entry := &entries[i]; entry.needsCopy() && entry.Stat.IsRegular() && entry.isBulk() && !written[entry.Path] {
			bulk, bytes = append(bulk, entry), bytes+entry.copySize()
		}
	}
	if room = min(room, maxBulkBytes); len(bulk) <= maxBulkFiles && bytes <= room {
		return
	}
	slices.SortFunc(bulk, func(a, b *Surveyed) int { return b.Stat.Mtime.Time().Compare(a.Stat.Mtime.Time()) })
	files := 0
	for _, entry := range bulk {
		if entry.linked = entry.goes || files == maxBulkFiles || entry.copySize() > room; !entry.linked {
			files, room = files+1, room-entry.copySize()
		}
	}
}

func (e Surveyed) copySize() int64 { return min(e.Stat.Size, e.Stat.Blocks*512) }

// linkVersion copies where no link can be made.
func (s *Store) linkVersion(hold *Change) error {
	return atPath(s.root, hold.Path, func(at disk.Place) error {
		if s.versions.Link(hold.version(), at) == nil {
			return nil
		}
		hold.Linked = false
		return withEntry(at, func(fd int) error { return s.copyVersion(hold, fd) })
	})
}

// settleLink deals with a linked hold whose file has changed. One that was written to and is still in place has
// taken its version with it. One that has gone is described as it was deleted, in case it was written to before that.
func (s *Store) settleLink(hold *Change, inPlace bool) error {
	if inPlace {
		return s.giveUpVersion(hold, policy.AllowRegenerable)
	}
	if version, err := s.describeVersion(hold.version()); err == nil {
		hold.Before.Size, hold.Before.Mtime = version.Size, version.Mtime
	}
	return nil
}
