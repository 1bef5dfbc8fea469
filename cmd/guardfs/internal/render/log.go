package render

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

// A Log writes the entries of a [restore.Log] as they are found, with progress in between.
type Log struct {
	Report
	*restore.Log
	// Folds lets a long run be counted, and not listed. folded means that one was.
	Folds  bool
	folded bool
	// toUndo is the newest step with a loss that has not been made good.
	toUndo       journal.StepID
	stopProgress func()
}

// ReaderGone reports whether there is no point in going on.
func (l *Log) ReaderGone() bool {
	_, err := l.Write(nil)
	return err != nil
}

// startProgress shows progress, below all that has been listed, until StopProgress.
func (l *Log) startProgress(describe func() string) {
	if l.Screen().Terminal {
		_ = l.Flush() // ReaderGone reports a failure
	}
	l.stopProgress = ShowProgress(describe)
}

// StopProgress must come before anything else is written.
func (l *Log) StopProgress() {
	if l.stopProgress != nil {
		l.stopProgress()
		l.stopProgress = nil
	}
}

// Searching shows how many versions have been found, until the next run is written.
func (l *Log) Searching() {
	l.startProgress(func() string { return "searching, " + humanize.Comma(l.Listed.Load()) + " found" })
}

// SummaryOf is [restore.SummaryOf] with progress.
func (l *Log) SummaryOf(ctx context.Context, j restore.Journal, step journal.Step) (journal.Summary, error) {
	if step.Summary != nil {
		return *step.Summary, nil
	}
	meter := &Meter{Journal: j, doing: fmt.Sprintf("summarising step %d", step.ID)}
	l.startProgress(meter.describe)
	defer l.StopProgress()
	return restore.SummaryOf(ctx, meter, step)
}

// Entry writes a step.
func (l *Log) Entry(entry restore.Entry) error {
	step := entry.Step
	if l.AsJSON {
		return l.JSON(StepToJSON(step, entry.Summary))
	}
	destructive := restore.Destructive(step, entry.Summary)
	l.heading(step, destructive)
	l.Summary(l.Place, underStep, entry.Summary)
	if l.toUndo == 0 && destructive && step.State == journal.StateRestorable {
		l.toUndo = step.ID
	}
	return nil
}

// End writes the hint below a log of steps or of versions.
func (l *Log) End() {
	switch {
	case l.folded:
		fmt.Fprintln(l, "to list every version, add --all")
	case l.toUndo != 0 && l.Screen().Terminal:
		hint := fmt.Sprintf("! deleted or overwrote. Look: %s   Take back: %s", l.Again("show %d", l.toUndo), l.Again("undo %d", l.toUndo))
		fmt.Fprintf(l, "\n%s\n", l.Screen().Paint(Faint, hint))
	}
}

type versionJSON struct {
	StepJSON
	ItemJSON
	Version uint64 `json:"version,omitempty"`
}

// Run writes versions below their step, and reports whether it only counted them.
func (l *Log) Run(run restore.Run) (folded bool, err error) {
	if l.StopProgress(); l.AsJSON {
		for _, v := range run.Versions {
			err = cmp.Or(err, l.JSON(versionJSON{StepToJSON(run.Step, journal.Summary{}), ItemToJSON(v.Item), v.Number()}))
		}
		return false, err
	}
	defer l.Searching()
	summary := run.Summary()
	l.heading(run.Step, l.Deleted || restore.Destructive(run.Step, summary))
	if l.Folds && len(run.Versions) > MostUnfolded && (l.Deleted || slices.ContainsFunc(run.Versions, l.isOfOtherPath)) {
		l.Summary(l.Place, underStep, summary)
		l.folded = true
		return true, nil
	}
	for _, v := range run.Versions {
		if l.Deleted {
			fmt.Fprintf(l, "%s%9s  %s%s\n", underStep, text.Size(v.Size), l.Path(v.Path), text.Either(v.Replaced, "  (another file is there now)", ""))
		} else {
			l.version(v)
		}
	}
	return false, nil
}

func (l *Log) isOfOtherPath(v restore.Version) bool { return v.Path != l.Query.Path }

func (l *Log) version(v restore.Version) {
	fmt.Fprint(l, underStep, l.Screen().Effect(v.Effect))
	if l.isOfOtherPath(v) {
		fmt.Fprintf(l, "  %s", l.Path(v.Path))
	}
	if v.To != "" {
		fmt.Fprintf(l, "  to %s", l.Path(v.To))
	}
	switch number := v.Number(); {
	case v.Problem != "":
		fmt.Fprintf(l, "  version %d is not kept: %s\n", number, text.Printable(v.Problem))
	case number == 0:
		fmt.Fprintf(l, "  had mode %04o\n", v.Was.Perm())
	case v.IsDir():
		fmt.Fprintf(l, "  version %d: the folder\n", number)
	case l.isOfOtherPath(v):
		fmt.Fprintf(l, "  version %d: %s\n", number, text.Size(v.Size))
	default:
		fmt.Fprintf(l, "  version %d: %s, last modified %s\n", number, text.Size(v.Size), text.When(v.Was.Mtime.Time()))
	}
}

// WayBack ends a log of deleted files with the command that restores the one at its top, or all of its step if that was folded.
func (l *Log) WayBack(top restore.Version, folded, needsNumber bool) {
	if l.CutShort {
		fmt.Fprintf(l, "these are the newest %s; for the rest, add a 'PATTERN' or --all\n", text.Count(int(l.Listed.Load()), "file"))
	} else if l.folded {
		fmt.Fprintln(l, "to list every file, add a 'PATTERN' or --all")
	}
	if step := top.Change.Step; folded && (top.Change.Op == journal.OpDelete || l.Query.Path != "") {
		folder := text.Either(l.Query.Path != "", " "+l.Path(l.Query.Path), "")
		fmt.Fprintf(l, "to bring back what step %d took: %s\n", step, l.Again("restore --step %d%s", step, folder))
		return
	}
	flags := text.Either(needsNumber, fmt.Sprintf(" --version %d", top.Change.Seq), "") + text.Either(top.Replaced, " --force", "")
	fmt.Fprintf(l, "to bring %s back: %s\n", text.Either(l.Listed.Load() > 1, "the first", "it"), l.Again("restore %s%s", l.Path(top.Path), flags))
}
