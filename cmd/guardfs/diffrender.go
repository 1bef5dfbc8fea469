package main

import (
	"fmt"
	"iter"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/restore"
	"guardfs/restore/patch"
)

var lineColours = [...]render.Colour{
	patch.Header: render.Bold, patch.Range: render.Cyan, patch.Context: render.Plain, patch.Added: render.Green, patch.Removed: render.Red, patch.Remark: render.Yellow,
}

func (in *invocation) showPair(pair restore.Pair) string {
	show := func(side *restore.Side) string {
		if side.Type() == unix.S_IFDIR {
			return in.place().Path(side.Path + "/")
		}
		return in.place().Path(side.Path)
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
			if !yield(patch.Line{Kind: patch.Remark, Text: text.Printable(note)}) {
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
	if line = strings.Join(convert(strings.Split(line, "\t"), text.Printable), "\t"); hasReturn {
		return line + "^M"
	}
	return line
}
