package render

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

const (
	// MostUnfolded is the length up to which a list is never folded.
	MostUnfolded = 20
	// mostGroups is how many lines a folded list has for one effect.
	mostGroups = 10
)

// items lists sorted items, and folds a long list unless --all was given.
func (r Report) items(items []restore.Item) {
	if r.Folding(r.Place, items, r.Unfold) {
		fmt.Fprintln(r, "to list every path, add --all")
	}
}

// Folding is items without the hint. It reports whether any path went unnamed.
func (o *Output) Folding(p Place, items []restore.Item, unfold bool) (folded bool) {
	line := func(effect journal.Effect, text string) {
		fmt.Fprintf(o, "  %s  %s\n", o.Screen().Effect(effect), text)
	}
	if unfold || len(items) <= MostUnfolded {
		for _, item := range items {
			line(item.Effect, p.Item(item))
		}
		return false
	}
	foldings := restore.Fold(items, mostGroups)
	for _, effect := range effectOrder {
		folding := foldings[effect]
		for _, group := range folding.Groups {
			text := "in " + p.Path(group.Path)
			if group.Item != nil {
				text = p.Item(*group.Item)
			}
			if group.Item == nil || group.Count() > 1 {
				text, folded = text+describeAmount(effect, group), true
			}
			line(effect, text)
		}
		if folding.More > 0 {
			line(effect, "and "+humanize.Comma(int64(folding.More))+" more"+describeAmount(effect, folding.Rest))
			folded = true
		}
	}
	return folded
}

// Item names a changed path, with where it went or why it was refused.
func (p Place) Item(item restore.Item) string {
	path := item.Path
	if item.IsDir() {
		path += "/"
	}
	switch path = p.Path(path); {
	case item.To != "":
		return path + " -> " + p.Path(item.To)
	case item.Code != "":
		return path + "  (" + text.Printable(string(item.Code)) + ")"
	case item.Effect == journal.Discarded:
		return path + notKept
	}
	return path
}

// describeAmount leaves out a size that the effect did not add or take.
func describeAmount(effect journal.Effect, amount restore.Group) string {
	var parts []string
	if amount.Files > 0 {
		parts = append(parts, text.Count(amount.Files, "file"))
	}
	if amount.Folders > 0 {
		parts = append(parts, text.Count(amount.Folders, "folder"))
	}
	if amount.Bytes > 0 && effect != journal.Moved && effect != journal.Altered && effect != journal.Appended {
		parts = append(parts, text.Size(amount.Bytes))
	}
	if len(parts) == 0 {
		return ""
	}
	return "  (" + strings.Join(parts, ", ") + ")"
}
