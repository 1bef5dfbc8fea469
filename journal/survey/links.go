package survey

import (
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/policy"
)

// A hold copies the bulk of regenerable trees up to these limits, since more would delay or block the command.
// The rest it links. That keeps a file from a delete or a replacement, but not from a write in place.
const (
	maxBulkFiles = 1000
	maxBulkBytes = 256 << 20
)

// ChooseLinks marks the bulk that there is no room to copy. The room goes
// to files that the command may write to, first to those that changed last.
func ChooseLinks(entries []Entry, targets []policy.Target, room int64) {
	written := map[string]bool{}
	for _, target := range targets {
		written[target.Path] = !target.Vague && !target.Goes || written[target.Path]
	}
	var bulk []*Entry
	var bytes int64
	for i := range entries {
		if entry := &entries[i]; entry.NeedsCopy() && entry.Stat.IsRegular() && entry.isBulk() && !written[entry.Path] {
			bulk, bytes = append(bulk, entry), bytes+entry.Stat.Space()
		}
	}
	if room = min(room, maxBulkBytes); len(bulk) <= maxBulkFiles && bytes <= room {
		return
	}
	slices.SortFunc(bulk, func(a, b *Entry) int { return b.Stat.Mtime.Time().Compare(a.Stat.Mtime.Time()) })
	files := 0
	for _, entry := range bulk {
		if entry.Linked = entry.goes || files == maxBulkFiles || entry.Stat.Space() > room; !entry.Linked {
			files, room = files+1, room-entry.Stat.Space()
		}
	}
}

// NeedsCopy reports whether a hold must copy the entry.
func (e Entry) NeedsCopy() bool {
	return e.Stat != nil && !e.Unkept && !e.Linked && !e.AttrsOnly && (e.Stat.IsRegular() || e.Stat.Type() == unix.S_IFLNK)
}
