package main

import (
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"guardfs/cmd/guardfs/internal/patch"
	"guardfs/journal"
	"guardfs/restore"
)

var lineColours = [...]colour{
	patch.Header: bold, patch.Range: cyan, patch.Context: plain, patch.Added: green, patch.Removed: red, patch.Remark: yellow,
}

func (in *invocation) showPair(pair restore.Pair) string {
	show := func(side *restore.Side) string {
		if side.Type() == unix.S_IFDIR {
			return in.show(side.Path + "/")
		}
		return in.show(side.Path)
	}
	if pair.Renamed() {
		return show(pair.Old) + " -> " + show(pair.New)
	}
	return show(pair.Either())
}

// linesForPerson yields a file's diff with nothing in it that could act on a terminal.
func (in *invocation) linesForPerson(file fileDiff) iter.Seq[patch.Line] {
	return func(yield func(patch.Line) bool) {
		header := []string{in.showPair(file.Pair)}
		if file.inPatch() {
			header = file.patch.Header()
		}
		for _, text := range header {
			if !yield(patch.Line{Kind: patch.Header, Text: text}) {
				return
			}
		}
		bodyForPerson(file)(yield)
	}
}

// bodyForPerson is linesForPerson without the header.
func bodyForPerson(file fileDiff) iter.Seq[patch.Line] {
	return func(yield func(patch.Line) bool) {
		notes := file.notes()
		if file.patch != nil && file.patch.Binary {
			notes = append(notes, fmt.Sprintf("binary file %s (%s)", effectOfPair(file.Pair), file.sizes()))
		}
		for _, note := range notes {
			if !yield(patch.Line{Kind: patch.Remark, Text: printable(note)}) {
				return
			}
		}
		if file.patch == nil {
			return
		}
		for line := range file.patch.Hunks() {
			if line.Text = printableContent(line.Text); !yield(line) {
				return
			}
		}
	}
}

// printableContent is printable for a line of a file, in which tabs and the end of a CRLF line are at home.
func printableContent(line string) string {
	line, hasReturn := strings.CutSuffix(line, "\r")
	if line = strings.Join(convert(strings.Split(line, "\t"), printable), "\t"); hasReturn {
		return line + "^M"
	}
	return line
}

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
	columns, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || columns == 0 {
		columns = 80
	}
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
			row.word = fmt.Sprintf("%*d %s%s", countWidth, row.added+row.removed, p.paint(green, bar("+", row.added)), p.paint(red, bar("-", row.removed)))
		}
		padding := strings.Repeat(" ", max(nameWidth-uniseg.StringWidth(row.name), 0))
		fmt.Fprintf(p.out, " %s%s | %s\n", row.name, padding, row.word)
	}
	fmt.Fprintf(p.out, " %s changed, %s(+), %s(-)\n", count(len(p.stat), "file"), count(added, "insertion"), count(removed, "deletion"))
}

type fileDiffJSON struct {
	itemJSON
	Old         *diffSideJSON `json:"old,omitempty"`
	New         *diffSideJSON `json:"new,omitempty"`
	Added       int           `json:"added"`
	Removed     int           `json:"removed"`
	Binary      bool          `json:"binary"`
	Complete    bool          `json:"complete"`
	Notes       []string      `json:"notes,omitempty"`
	Patch       string        `json:"patch,omitempty"`
	PatchBase64 string        `json:"patch_base64,omitempty"`
}

type diffSideJSON struct {
	Mode string `json:"mode"`
	Size int64  `json:"size"`
}

func fileDiffToJSON(file fileDiff, withPatch bool) fileDiffJSON {
	toJSON := func(side *restore.Side) *diffSideJSON {
		if side == nil || file.Unknown != "" {
			return nil
		}
		return &diffSideJSON{fmt.Sprintf("%04o", side.Perm()), sizeOfSide(side)}
	}
	side := file.Either()
	item := restore.Item{Effect: effectOfPair(file.Pair), Path: side.Path, Type: side.Type(), Size: sizeOfSide(side)}
	if item.Effect == journal.Moved {
		item.Path, item.To = file.Old.Path, file.New.Path
	}
	converted := fileDiffJSON{
		itemJSON: itemToJSON(item), Old: toJSON(file.Old), New: toJSON(file.New),
		Complete: file.missing == "" && file.exceeds == 0, Notes: file.notes(),
	}
	if file.inPatch() {
		converted.Added, converted.Removed, converted.Binary = file.patch.Added, file.patch.Removed, file.patch.Binary
		if withPatch {
			converted.Patch = string(file.patch.Bytes())
			converted.PatchBase64 = exactBytes(converted.Patch)
		}
	}
	return converted
}
