package main

import (
	"errors"
	"fmt"
	"strings"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

// explainNothingKept turns the errors that say why a path is not restored into advice, and passes others on.
func (in *invocation) explainNothingKept(err error) error {
	if moved := (*restore.MovedError)(nil); errors.As(err, &moved) {
		return in.explainMoved(moved)
	}
	if open := (*restore.OpenDatabaseError)(nil); errors.As(err, &open) {
		return exit{exitConflict, fmt.Errorf("%s has the database %s open, and would corrupt it if it went back now, so nothing was changed; stop that process and run this again, or use `guardfs restore` with --to DIR", text.Printable(open.Process), in.place().Path(open.Path))}
	}
	if split := (*restore.SplitDatabaseError)(nil); errors.As(err, &split) {
		return exit{exitConflict, fmt.Errorf("the database %s has since been changed outside guardfs, and its old log would corrupt it, so nothing was changed; `guardfs restore --step STEP` brings back the rest", in.place().Path(split.Path))}
	}
	var nothing *restore.NothingKeptError
	if !errors.As(err, &nothing) {
		return err
	}
	message := "nothing is kept for " + in.place().Path(nothing.Path)
	if nothing.Step != 0 {
		message += fmt.Sprintf(" in step %d", nothing.Step)
	}
	if nothing.MayHaveExpired {
		message += " (it may have expired with the PURGED steps)"
	}
	switch moved, reading := nothing.MovedBy, in.otherReading(nothing); {
	case moved != nil:
		message += "; " + in.describeMove(moved, nothing.Stands)
	case nothing.Regenerable != "":
		message += "; " + in.place().Path(nothing.Regenerable+"/") + " is regenerable: run the tool that made it"
	case reading != "":
		message += "; " + reading
	case len(nothing.Similar) > 0:
		message += "; the nearest names with versions are " + strings.Join(convert(nothing.Similar, in.place().Path), ", ") + "; name one of those, or see `guardfs log --deleted`"
	default:
		message += "; `guardfs log` shows what was changed under the guard"
	}
	return errors.New(message)
}

func (in *invocation) describeMove(move *journal.Change, undoable bool) string {
	format := text.Either(move.Op == journal.OpExchange, "step %d exchanged %s and %s", "step %d moved %s to %s")
	written := fmt.Sprintf(format, move.Step, in.place().Path(move.From), in.place().Path(move.Path))
	if undoable {
		written += ", which `" + in.again("undo %d", move.Step) + "` takes back"
	}
	return written
}

func (in *invocation) explainMoved(moved *restore.MovedError) error {
	path := in.place().Path(moved.Path)
	if moved.Step != 0 {
		return fmt.Errorf("nothing was changed, since only a part of %s would come back: %s; then run this again, or take that part alone with `%s`",
			path, in.describeMove(moved.Move, moved.Stands), in.again("restore %s --step %d", path, moved.Step))
	}
	return fmt.Errorf("nothing was changed: %s; for a copy, use `%s`", in.describeMove(moved.Move, moved.Stands), in.again("restore %s --version %d", path, moved.Move.Seq))
}

// notesOnMoves names the moves that took the restored paths elsewhere. It offers no undo, since what is back is in its way.
func (in *invocation) notesOnMoves(plan *restore.Plan) []restore.Conflict {
	return convert(plan.Moves, func(move *journal.Change) restore.Conflict {
		return restore.Conflict{Path: move.From, Reason: in.describeMove(move, false)}
	})
}

// otherReading says what to do if a path that has no version looks like a pattern or a step. Otherwise it is "".
func (in *invocation) otherReading(nothing *restore.NothingKeptError) string {
	arg := in.place().Path(nothing.Path)
	switch {
	case disk.Within(nothing.Path, render.PastFolder):
		return "that is the past itself, so copy from it with `cp -a`, or name the path as it is in the workspace"
	case len(nothing.Matches) > 0:
		return fmt.Sprintf("as a pattern it matches %s; `%s` lists all that do, and `guardfs %s` takes their paths",
			strings.Join(convert(nothing.Matches, in.place().Path), ", "), in.again("log %s", arg), in.Command.Name)
	case journal.IsPattern(nothing.Path) && len(nothing.Similar) == 0:
		return fmt.Sprintf("`%s` looks for it as a pattern, in every folder", in.again("log %s", arg))
	case isNumber(arg) && in.Command.Name == "restore":
		return fmt.Sprintf("for what step %s took, use `%s`", arg, in.again("restore --step %s", arg))
	case isNumber(arg) && in.Command.Name == "log":
		return fmt.Sprintf("for step %s, use `%s`; for that many steps, `%s`", arg, in.again("show %s", arg), in.again("log -n %s", arg))
	}
	return ""
}
