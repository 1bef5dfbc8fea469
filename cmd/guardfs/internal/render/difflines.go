package render

import (
	"fmt"
	"iter"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore/compare"
	"guardfs/restore/patch"
)

var lineColours = [...]Colour{
	patch.Header: Bold, patch.Range: Cyan, patch.Context: Plain, patch.Added: Green, patch.Removed: Red, patch.Remark: Yellow,
}

// Pair names a file, and where it moved.
func (p Place) Pair(pair compare.Pair) string {
	show := func(side *compare.Side) string {
		if side.Type() == unix.S_IFDIR {
			return p.Path(side.Path + "/")
		}
		return p.Path(side.Path)
	}
	if pair.Renamed() {
		return show(pair.Old) + " -> " + show(pair.New)
	}
	return show(pair.Either())
}

// printForPerson writes a file's diff with nothing in it that could act on a terminal.
func (d *Diff) printForPerson(file compare.File) error {
	header := []string{d.Pair(file.Pair)}
	if file.InPatch() {
		header = file.Patch.Header()
	}
	for _, line := range header {
		fmt.Fprintln(d, d.Screen().Paint(Bold, line))
	}
	for line := range DiffBody(file) {
		if _, err := fmt.Fprintln(d, d.Screen().Paint(lineColours[line.Kind], line.Text)); err != nil {
			return err
		}
	}
	_, err := d.Write(nil) // a header may be all that was written
	return err
}

// DiffBody yields the notes on a file and its changed lines, safe to print.
func DiffBody(file compare.File) iter.Seq[patch.Line] {
	return func(yield func(patch.Line) bool) {
		notes := notes(file)
		if file.Patch != nil && file.Patch.Binary {
			notes = append(notes, fmt.Sprintf("binary file %s (%s)", file.Effect(), sizes(file.Pair)))
		}
		for _, note := range notes {
			if !yield(patch.Line{Kind: patch.Remark, Text: text.Printable(note)}) {
				return
			}
		}
		if file.Patch == nil {
			return
		}
		for line := range file.Patch.Hunks() {
			if line.Text = printableContent(line.Text); !yield(line) {
				return
			}
		}
	}
}

// printableContent is printable for a line of a file, in which tabs and the end of a CRLF line are at home.
func printableContent(line string) string {
	line, hasReturn := strings.CutSuffix(line, "\r")
	if line = strings.Join(Each(strings.Split(line, "\t"), text.Printable), "\t"); hasReturn {
		return line + "^M"
	}
	return line
}

// notes say what the file's patch does not.
func notes(f compare.File) (notes []string) {
	effect, side := f.Effect(), f.Either()
	switch {
	case f.Unknown != "":
		return []string{f.Unknown}
	case f.Missing != "":
		notes = append(notes, fmt.Sprintf("%s, but %s", effect, f.Missing))
	case f.Exceeds != 0:
		notes = append(notes, fmt.Sprintf("%s (%s), and left out for being over %s", effect, sizes(f.Pair), text.Size(f.Exceeds)))
	case f.Patch == nil && effect != journal.Altered:
		what := TypeNames[side.Type()]
		if side.Type() == unix.S_IFDIR && effect != journal.Overwritten {
			what = "empty folder"
		}
		notes = append(notes, fmt.Sprintf("%s %s, which a patch cannot say", what, effect))
	}
	if f.Old != nil && f.New != nil && f.Old.Perm() != f.New.Perm() {
		const executable = 0o111
		if changed := f.Old.Perm() ^ f.New.Perm(); f.Patch == nil || changed&^executable != 0 || changed&0o100 == 0 {
			notes = append(notes, fmt.Sprintf("mode %04o became %04o, which a patch cannot say", f.Old.Perm(), f.New.Perm()))
		}
	}
	if f.Mixed {
		notes = append(notes, "something else changed it in between, and that is part of this diff")
	}
	return notes
}

func sizes(pair compare.Pair) string {
	if pair.Old == nil || pair.New == nil {
		return text.Size(pair.Either().Size)
	}
	return text.Size(pair.Old.Size) + " -> " + text.Size(pair.New.Size)
}
