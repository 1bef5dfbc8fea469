package render

import (
	"os"

	"golang.org/x/term"
)

// UsualColumns is the width to write for where there is no terminal to ask.
const UsualColumns = 80

// A Screen says how to write for the reader of a file.
type Screen struct {
	Coloured bool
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

// A Colour is the parameters of a terminal's "select graphic rendition" sequence.
type Colour string

// The colours, which can be joined with ";".
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Paint takes text that has been through text.Printable or text.Quote.
func (s Screen) Paint(c Colour, text string) string {
	if !s.Coloured || c == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
