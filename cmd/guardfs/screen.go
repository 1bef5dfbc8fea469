package main

import (
	"os"

	"golang.org/x/term"
)

// usualColumns is the width to write for where there is no terminal to ask.
const usualColumns = 80

// A screenTraits says how to write for the reader of a file.
type screenTraits struct {
	painter
	columns  int
	terminal bool
}

func screenOf(file *os.File) screenTraits {
	return screenTraits{painterFor(file), columnsOf(file), isTerminal(file)}
}

// screen describes standard output. It asks once, since a log may have 100,000 steps.
func (in *invocation) screen() screenTraits {
	if in.stdout.columns == 0 {
		in.stdout = screenOf(os.Stdout)
	}
	return in.stdout
}

func columnsOf(file *os.File) int {
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		return columns
	}
	return usualColumns
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// isCapableTerminal reports whether file is a terminal that understands escape sequences.
func isCapableTerminal(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }
