package main

import (
	"errors"
	"fmt"
	"strings"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/restore"
)

// explainNothingKept turns that one error into advice, and passes others on.
func (in *invocation) explainNothingKept(err error) error {
	var nothing *restore.NothingKeptError
	if !errors.As(err, &nothing) {
		return err
	}
	message := "nothing is kept for " + in.show(nothing.Path)
	if nothing.Step != 0 {
		message += fmt.Sprintf(" in step %d", nothing.Step)
	}
	if nothing.MayHaveExpired {
		message += " (it may have expired with the PURGED steps)"
	}
	switch moved, reading := nothing.MovedBy, in.otherReading(nothing); {
	case moved != nil:
		message += fmt.Sprintf("; step %d moved %s to %s, which `%s` takes back", moved.Step, in.show(moved.From), in.show(moved.Path), in.again("undo %d", moved.Step))
	case nothing.Regenerable != "":
		message += "; " + in.show(nothing.Regenerable+"/") + " is regenerable: run the tool that made it"
	case reading != "":
		message += "; " + reading
	case len(nothing.Similar) > 0:
		message += "; the nearest names with versions are " + strings.Join(convert(nothing.Similar, in.show), ", ") + "; name one of those, or see `guardfs log --deleted`"
	default:
		message += "; `guardfs log` shows what was changed under the guard"
	}
	return errors.New(message)
}

// otherReading says what to do if a path that has no version looks like a pattern or a step. Otherwise it is "".
func (in *invocation) otherReading(nothing *restore.NothingKeptError) string {
	arg := in.show(nothing.Path)
	switch {
	case disk.Within(nothing.Path, pastFolder):
		return "that is the past itself, so copy from it with `cp -a`, or name the path as it is in the workspace"
	case len(nothing.Matches) > 0:
		return fmt.Sprintf("as a pattern it matches %s; `%s` lists all that do, and `guardfs %s` takes their paths",
			strings.Join(convert(nothing.Matches, in.show), ", "), in.again("log %s", arg), in.Command.Name)
	case journal.IsPattern(nothing.Path) && len(nothing.Similar) == 0:
		return fmt.Sprintf("`%s` looks for it as a pattern, in every folder", in.again("log %s", arg))
	case isNumber(arg) && in.Command.Name == "restore":
		return fmt.Sprintf("for what step %s took, use `%s`", arg, in.again("restore --step %s", arg))
	case isNumber(arg) && in.Command.Name == "log":
		return fmt.Sprintf("for step %s, use `%s`; for that many steps, `%s`", arg, in.again("show %s", arg), in.again("log -n %s", arg))
	}
	return ""
}
