package main

import "os"

// A colour is the parameters of a terminal's "select graphic rendition" sequence.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// A painter colours text, if it is true.
type painter bool

func painterFor(file *os.File) painter {
	return painter(os.Getenv("NO_COLOR") == "" && isCapableTerminal(file))
}

// paint takes text that has been through printable or quote.
func (p painter) paint(c colour, text string) string {
	if !p || c == plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
