package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"guardfs/fusefs"
	"guardfs/journal"
	"guardfs/restore"
)

// effectOrder puts first what a person most needs to see.
var effectOrder = []journal.Effect{
	journal.Refused, journal.Deleted, journal.Overwritten, journal.Discarded, restore.Restored, restore.Removed,
	journal.Moved, journal.Appended, journal.Altered, restore.Reset, journal.Created, journal.Temporary, journal.Held,
}

// show renders a workspace path as it would be typed from the working directory.
func (in *invocation) show(path string) string {
	relative, err := filepath.Rel(in.dir, filepath.Join(in.workspace, path))
	if err != nil {
		relative = path
	}
	if strings.HasPrefix(relative, "-") {
		relative = "./" + relative
	}
	if strings.HasSuffix(path, "/") {
		relative += "/"
	}
	return quote(relative)
}

func when(t time.Time) string { return t.Format(time.DateTime) }

func (in *invocation) printStep(step journal.Step, command string) {
	notes := ""
	if step.Unfinished && !step.Undone {
		notes = "  (unfinished: run it again)"
	}
	session := step.Session
	if session == "" {
		session = "-"
	}
	fmt.Fprintf(in.out, "%-4d %s  %-4s %-10s  %s%s\n", step.ID, when(step.Start.Time()), printable(session), step.State, command, notes)
}

// printSummary writes a line for each effect.
func (in *invocation) printSummary(out io.Writer, prefix string, summary journal.Summary) {
	for _, effect := range effectOrder {
		tally, ok := summary.Tallies[effect]
		if !ok {
			continue
		}
		names := strings.Join(convert(tally.Samples, in.show), ", ")
		if tally.More > 0 {
			names += fmt.Sprintf(" and %d more", tally.More)
		}
		fmt.Fprintf(out, "%s%-11s  %s%s\n", prefix, effect, names, describeTally(effect, tally))
	}
}

func describeTally(effect journal.Effect, tally journal.Tally) string {
	var parts []string
	switch {
	case effect == journal.Discarded:
		return "  (regenerable, not kept)"
	case effect == journal.Refused:
		return ""
	case tally.Files+tally.Folders > len(tally.Samples) || len(tally.Samples) > 0 && tally.Files > 0 && strings.HasSuffix(tally.Samples[0], "/"):
		if tally.Files > 0 {
			parts = append(parts, count(tally.Files, "file"))
		}
		if tally.Folders > 0 {
			parts = append(parts, count(tally.Folders, "folder"))
		}
	}
	if tally.Bytes > 0 && effect != journal.Moved && effect != journal.Altered && effect != journal.Appended {
		parts = append(parts, size(tally.Bytes))
	}
	if len(parts) == 0 {
		return ""
	}
	return "  (" + strings.Join(parts, ", ") + ")"
}

func (in *invocation) printItems(items []restore.Item) {
	for _, item := range items {
		path := item.Path
		if item.IsDir() {
			path += "/"
		}
		detail := ""
		switch {
		case item.To != "":
			detail = " -> " + in.show(item.To)
		case item.Code != "":
			detail = "  (" + printable(string(item.Code)) + ")"
		case item.Effect == journal.Discarded:
			detail = "  (regenerable, not kept)"
		}
		fmt.Fprintf(in.out, "  %-11s  %s%s\n", item.Effect, in.show(path), detail)
	}
}

func describeProcesses(processes []fusefs.Process) string {
	const most = 3
	names := convert(processes[:min(len(processes), most)], func(p fusefs.Process) string {
		program, args, _ := strings.Cut(p.Command, " ")
		command := []rune(strings.TrimSpace(filepath.Base(program) + " " + args))
		return fmt.Sprintf("%s (pid %d)", string(command[:min(len(command), 60)]), p.PID)
	})
	if len(processes) > most {
		names = append(names, fmt.Sprintf("%d more", len(processes)-most))
	}
	if len(names) == 0 {
		return "a process of another user, or another mount inside it"
	}
	return strings.Join(names, ", ")
}
