package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"

	"guardfs/internal/text"
	"guardfs/restore/compare"
)

// A statRow is a file's line of --stat. One with no lines to count has a word instead.
type statRow struct {
	name, word     string
	added, removed int
}

func (p Place) statRowOf(file compare.File) statRow {
	row, effect := statRow{name: p.Pair(file.Pair)}, file.Effect()
	switch {
	case file.Missing != "":
		row.word = fmt.Sprintf("%s, not known", effect)
	case file.Exceeds != 0:
		row.word = fmt.Sprintf("%s, large (%s)", effect, sizes(file.Pair))
	case file.Patch != nil && file.Patch.Binary:
		row.word = fmt.Sprintf("%s, binary (%s)", effect, sizes(file.Pair))
	case file.Patch != nil && file.Patch.ChangesContent():
		row.added, row.removed = file.Patch.Added, file.Patch.Removed
	case file.Old != nil && file.New != nil && file.Old.Mode != file.New.Mode:
		row.word = fmt.Sprintf("mode %04o -> %04o", file.Old.Perm(), file.New.Perm())
	default:
		row.word = string(effect)
	}
	return row
}

func (d *Diff) printStat() {
	columns := d.Screen().Columns
	var nameWidth, most, added, removed int
	for _, row := range d.stat {
		nameWidth, most = max(nameWidth, uniseg.StringWidth(row.name)), max(most, row.added+row.removed)
		added, removed = added+row.added, removed+row.removed
	}
	nameWidth = min(nameWidth, columns*5/8) // a longer name is whole, and out of line
	countWidth := len(strconv.Itoa(most))
	barWidth := max(columns-nameWidth-countWidth-len("  |   "), 10)
	bar := func(sign string, lines int) string {
		if most > barWidth && lines > 0 {
			lines = max(lines*barWidth/most, 1)
		}
		return strings.Repeat(sign, lines)
	}
	for _, row := range d.stat {
		if row.word == "" {
			row.word = fmt.Sprintf("%*d %s%s", countWidth, row.added+row.removed, d.Screen().Paint(Green, bar("+", row.added)), d.Screen().Paint(Red, bar("-", row.removed)))
		}
		padding := strings.Repeat(" ", max(nameWidth-uniseg.StringWidth(row.name), 0))
		fmt.Fprintf(d, " %s%s | %s\n", row.name, padding, row.word)
	}
	// As git writes it, with no commas in the numbers.
	fmt.Fprintf(d, " %d %s changed, %d %s(+), %d %s(-)\n",
		len(d.stat), text.Plural(len(d.stat), "file"), added, text.Plural(added, "insertion"), removed, text.Plural(removed, "deletion"))
}
