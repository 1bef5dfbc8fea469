package main

import (
	"cmp"
	"fmt"
	"time"
	"unicode/utf8"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/journal"
)

// underStep is the indent of what belongs to a step's heading.
const underStep = "       "

// printStep writes a step's heading. On a terminal, a command that does not fit gets a line of its own.
func (in *invocation) printStep(step journal.Step, destructive bool) {
	screen := in.out.Screen()
	heading, command := stepHeading(step, destructive), text.OneLine(step.Command)
	gap, note := "  ", unfinishedNote(step)
	if screen.Terminal && utf8.RuneCountInString(heading+gap+command+note) > screen.Columns {
		gap, command = "\n"+underStep, text.CutTo(command, screen.Columns-len(underStep+note))
	}
	tone := toneOf(step, destructive)
	fmt.Fprint(in.out, screen.Paint(tone, heading), gap, screen.Paint(tone, command), note, "\n")
}

func stepHeading(step journal.Step, destructive bool) string {
	mark := " "
	if destructive {
		mark = "!"
	}
	return fmt.Sprintf("%-4d %s %-11s  %-4s %-10s", step.ID, mark, render.Ago(step.Start.Time(), time.Now()), text.Printable(cmp.Or(step.Session, "-")), step.State)
}

// toneOf keeps red for a loss that has not been made good.
func toneOf(step journal.Step, destructive bool) render.Colour {
	switch {
	case step.State != journal.StateRestorable:
		return render.Faint
	case destructive:
		return render.Bold + ";" + render.Red
	}
	return render.Plain
}

func unfinishedNote(step journal.Step) string {
	if step.Unfinished && !step.Undone {
		return "  (unfinished: run it again)"
	}
	if step.Incomplete {
		return "  (may be incomplete)"
	}
	return ""
}
