package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
)

// A statRow is a file's line of --stat. One with no lines to count has a word instead.
type statRow struct {
	name, word     string
	added, removed int
}

func (in *invocation) statRowOf(file fileDiff) statRow {
	row, effect := statRow{name: in.showPair(file.Pair)}, effectOfPair(file.Pair)
	switch {
	case file.missing != "":
		row.word = fmt.Sprintf("%s, not known", effect)
	case file.exceeds != 0:
		row.word = fmt.Sprintf("%s, large (%s)", effect, file.sizes())
	case file.patch != nil && file.patch.Binary:
		row.word = fmt.Sprintf("%s, binary (%s)", effect, file.sizes())
	case file.patch != nil && file.patch.ChangesContent():
		row.added, row.removed = file.patch.Added, file.patch.Removed
	case file.Old != nil && file.New != nil && file.Old.Mode != file.New.Mode:
		row.word = fmt.Sprintf("mode %04o -> %04o", file.Old.Perm(), file.New.Perm())
	default:
		row.word = string(effect)
	}
	return row
}

func (p *diffPrinter) printStat() {
	columns := p.out.Screen().Columns
	var nameWidth, most, added, removed int
	for _, row := range p.stat {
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
	for _, row := range p.stat {
		if row.word == "" {
			row.word = fmt.Sprintf("%*d %s%s", countWidth, row.added+row.removed, p.Paint(render.Green, bar("+", row.added)), p.Paint(render.Red, bar("-", row.removed)))
		}
		padding := strings.Repeat(" ", max(nameWidth-uniseg.StringWidth(row.name), 0))
		fmt.Fprintf(p.out, " %s%s | %s\n", row.name, padding, row.word)
	}
	// As git writes it, with no commas in the numbers.
	fmt.Fprintf(p.out, " %d %s changed, %d %s(+), %d %s(-)\n",
		len(p.stat), text.Plural(len(p.stat), "file"), added, text.Plural(added, "insertion"), removed, text.Plural(removed, "deletion"))
}
