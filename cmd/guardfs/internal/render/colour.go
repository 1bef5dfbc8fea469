package render

import "os"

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

// A Painter colours text, if it is true.
type Painter bool

// PainterFor colours only for a terminal, and heeds NO_COLOR.
func PainterFor(file *os.File) Painter {
	return Painter(os.Getenv("NO_COLOR") == "" && IsCapableTerminal(file))
}

// Paint takes text that has been through text.Printable or text.Quote.
func (p Painter) Paint(c Colour, text string) string {
	if !p || c == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
