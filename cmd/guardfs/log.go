package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

func logVerb() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "list the steps, newest first; with a path, its versions", ArgsUsage: "[PATH | 'PATTERN']",
		Description: "A step that deleted or overwrote something is marked with a !.\n\n" +
			"A pattern, in quotes, matches a name at any depth, and ignores case unless it has capitals.\n\n" +
			"Example: guardfs log --deleted '*.sql'\n" +
			"Example: guardfs log src/main.go",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "deleted", Usage: "list the deleted files that can be brought back"},
			&cli.StringFlag{Name: "session", Usage: "only the session `ID`, or last"},
			&cli.UintFlag{Name: "limit", Aliases: []string{"n"}, Usage: "at most `COUNT` entries", DefaultText: "all"},
			unfoldFlag(), jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return usage.Error(c, fmt.Errorf("unexpected argument %s: give one path, and put a pattern in quotes so that the shell leaves it alone", text.Quote(c.Args().Get(1))))
			}
			return action(1, showLog)(c)
		},
	}
}

func showLog(in *invocation) error {
	if err := usage.NonEmpty(in.Context, "session"); err != nil {
		return err
	}
	err := in.forImpatientReader(func() error { return in.withJournal(journal.Options{}, in.list) })
	if errors.Is(err, journal.ErrNoStore) && !in.Args().Present() {
		notify(err.Error())
		return nil
	}
	return err
}

func (in *invocation) list(j journal.Journal) (err error) {
	l := &lister{invocation: in, journal: j}
	defer l.endProgress()
	if in.IsSet("session") {
		if l.session, err = restore.FindSession(j, in.String("session")); err != nil {
			return err
		}
	}
	query, err := l.query()
	switch {
	case err != nil:
		return err
	case in.Bool("deleted"):
		return l.deleted(query)
	case in.Args().Present():
		return l.versions(query)
	}
	return l.steps()
}

type lister struct {
	*invocation
	journal journal.Journal
	session journal.Session // the one to keep to, if it has an ID
	listed  uint
	folded  bool // some paths were only counted

	found        atomic.Int64 // what a search has to show for itself
	stopProgress func()
}

// query reads the argument as a path if the journal knows one like it, and otherwise as a pattern.
func (l *lister) query() (journal.HistoryQuery, error) {
	paths, err := l.paths(l.journal)
	if err != nil || len(paths) == 0 {
		return journal.HistoryQuery{}, err
	}
	arg, literal := l.Args().First(), journal.HistoryQuery{Path: paths[0]}
	anchored := filepath.IsAbs(arg) || arg == "." || arg == ".." || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
	// Who looks for a deleted file may well have its name, and not its folder.
	if !journal.IsPattern(arg) && (anchored || !l.Bool("deleted")) {
		return literal, nil
	}
	if known, err := l.journal.History(journal.HistoryQuery{Path: literal.Path, Below: true, Limit: 1}); err != nil || len(known) > 0 && journal.IsPattern(arg) {
		return literal, err
	}
	for _, err := range restore.Versions(l.journal, journal.HistoryQuery{Path: literal.Path, Limit: 1}) {
		return literal, err
	}
	if !anchored {
		return journal.HistoryQuery{Pattern: arg}, nil
	}
	base, rest := doublestar.SplitPattern(arg)
	folder, inside := l.inWorkspace(workspace.RealPath(l.absolute(base)))
	if !inside {
		return literal, nil
	}
	return journal.HistoryQuery{Path: folder, Pattern: "/" + rest}, nil
}

func (l *lister) wants(step journal.Step) bool {
	return step.Kind != journal.KindHousekeeping && (l.session.ID == "" || l.session.Holds(step))
}

// full reports whether the limit is reached, or the reader has gone.
func (l *lister) full() bool {
	_, err := l.out.Write(nil)
	return err != nil || l.IsSet("limit") && l.listed >= l.Uint("limit")
}

// expected is the Limit of a history query.
func (l *lister) expected() int {
	if !l.IsSet("limit") {
		return 0
	}
	return int(min(l.Uint("limit"), math.MaxInt32-1)) + 1 // the one more ends the loop
}

// mayFold is false under a limit, where a count would pass for the whole.
func (l *lister) mayFold() bool { return !l.Bool("all") && !l.IsSet("limit") && !l.wantsJSON() }

// beginProgress shows progress, below all that has been listed, until endProgress.
func (l *lister) beginProgress(describe func() string) {
	if l.out.Screen().Terminal {
		_ = l.out.Flush() // full reports a failure
	}
	l.stopProgress = render.ShowProgress(describe)
}

func (l *lister) endProgress() {
	if l.stopProgress != nil {
		l.stopProgress()
		l.stopProgress = nil
	}
}

// beginSearch is beginProgress for the time between two parts of a listing of versions.
func (l *lister) beginSearch() {
	l.beginProgress(func() string { return "searching, " + humanize.Comma(l.found.Load()) + " found" })
}

func (l *lister) summaryOf(step journal.Step) (journal.Summary, error) {
	if step.Summary != nil {
		return *step.Summary, nil
	}
	reader := &render.Meter{Journal: l.journal, Doing: fmt.Sprintf("summarising step %d", step.ID)}
	l.beginProgress(reader.Describe)
	defer l.endProgress()
	return restore.SummaryOf(reader, step)
}

func (l *lister) steps() error {
	var toUndo journal.StepID
	for step, err := range journal.AllSteps(l.journal) {
		if err != nil {
			return err
		}
		if l.full() || step.ID < l.session.FirstStep {
			break
		}
		if !l.wants(step) {
			continue
		}
		summary, err := l.summaryOf(step)
		if err != nil {
			return err
		}
		if !restore.Listed(step, summary) {
			continue
		}
		if l.listed++; l.wantsJSON() {
			if err := l.out.JSON(render.StepToJSON(step, summary)); err != nil {
				return err
			}
			continue
		}
		destructive := restore.Destructive(step, summary)
		l.printStep(step, destructive)
		l.out.Summary(l.place(), underStep, summary)
		if toUndo == 0 && destructive && step.State == journal.StateRestorable {
			toUndo = step.ID
		}
	}
	switch {
	case l.listed == 0 && !l.full() && !l.wantsJSON():
		notify("no changes are on record; they come from `guardfs run -- COMMAND` or `guardfs mount`")
	case toUndo != 0 && l.out.Screen().Terminal:
		hint := fmt.Sprintf("! deleted or overwrote. Look: %s   Take back: %s", l.again("show %d", toUndo), l.again("undo %d", toUndo))
		fmt.Fprintf(l.out, "\n%s\n", l.out.Screen().Paint(render.Faint, hint))
	}
	return nil
}
