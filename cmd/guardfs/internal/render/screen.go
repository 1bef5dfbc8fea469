package render

import (
	"os"

	"golang.org/x/term"
)

// UsualColumns is the width to write for where there is no terminal to ask.
const UsualColumns = 80

// A Screen says how to write for the reader of a file.
type Screen struct {
	Painter
	Columns  int
	Terminal bool
}

func columnsOf(file *os.File) int {
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		return columns
	}
	return UsualColumns
}

// IsTerminal reports whether a person is at the other end of file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// IsCapableTerminal reports whether file is a terminal that understands escape sequences.
func IsCapableTerminal(file *os.File) bool { return IsTerminal(file) && os.Getenv("TERM") != "dumb" }
