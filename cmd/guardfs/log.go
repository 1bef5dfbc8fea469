package main

import (
	"errors"
	"fmt"
	"math"
	"os/signal"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/restore"
)

func logVerb() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "list the steps, newest first; with a path, its versions", ArgsUsage: "[PATH]",
		Description: "Example: guardfs log src/main.go",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "session", Usage: "only the session `ID`, or last"},
			&cli.UintFlag{Name: "limit", Aliases: []string{"n"}, Usage: "at most `COUNT` entries", DefaultText: "all"},
			jsonFlag(),
		},
		Action: action(1, showLog),
	}
}

func showLog(in *invocation) error {
	if err := nonEmpty(in.Context, "session"); err != nil {
		return err
	}
	// To die of `log | head` would leave the store open, and the next command a recovery to run.
	signal.Ignore(unix.SIGPIPE)
	err := in.withJournal(journal.Options{}, func(j journal.Journal) (err error) {
		l := lister{invocation: in, journal: j}
		if in.IsSet("session") {
			if l.session, err = restore.FindSession(j, in.String("session")); err != nil {
				return err
			}
		}
		paths, err := in.paths(j)
		if err != nil {
			return err
		}
		if len(paths) > 0 {
			return l.versions(paths[0])
		}
		if err = l.steps(); err == nil && l.listed == 0 && !l.full() && !in.wantsJSON() {
			notify("no changes are on record")
		}
		return err
	})
	if errors.Is(err, journal.ErrNoStore) && !in.Args().Present() {
		notify(err.Error())
		return nil
	}
	if errors.Is(in.out.Flush(), unix.EPIPE) {
		return exit{code: 128 + int(unix.SIGPIPE)}
	}
	return err
}

type lister struct {
	*invocation
	journal journal.Journal
	session journal.Session // the one to keep to, if it has an ID
	listed  uint
}

func (l *lister) wants(step journal.Step) bool {
	return step.Kind != journal.KindHousekeeping && (l.session.ID == "" || l.session.Holds(step))
}

// full reports whether the limit is reached, or the reader has gone.
func (l *lister) full() bool {
	_, err := l.out.Write(nil)
	return err != nil || l.IsSet("limit") && l.listed >= l.Uint("limit")
}

func (l *lister) steps() error {
	for step, err := range journal.AllSteps(l.journal) {
		if err != nil || l.full() || step.ID < l.session.FirstStep {
			return err
		}
		if !l.wants(step) {
			continue
		}
		summary, err := restore.SummaryOf(l.journal, step)
		if err != nil {
			return err
		}
		if !restore.Listed(step, summary) {
			continue
		}
		if l.listed++; !l.wantsJSON() {
			l.printStep(step, oneLine(step.Command))
			l.printSummary(l.out, "       ", summary)
		} else if err := l.printJSON(stepToJSON(step, summary)); err != nil {
			return err
		}
	}
	return nil
}

type versionJSON struct {
	stepJSON
	itemJSON
	Version uint64 `json:"version,omitempty"`
}

func (l *lister) versions(path string) error {
	var step journal.Step
	query := journal.HistoryQuery{Path: path, Below: true, Only: journal.AttrsLoss}
	if l.IsSet("limit") {
		query.Limit = int(min(l.Uint("limit"), math.MaxInt32-1)) + 1 // the one more ends the loop
	}
	for change, err := range journal.AllHistory(l.journal, query) {
		if err != nil || l.full() {
			return err
		}
		if step.ID != change.Step {
			if step, err = journal.FindStep(l.journal, change.Step); err != nil {
				return err
			}
		}
		if !l.wants(step) {
			continue
		}
		l.listed++
		if err := l.printVersion(step, &change, path); err != nil {
			return err
		}
	}
	if l.listed > 0 || l.full() || l.session.ID != "" {
		return nil
	}
	return l.explainNothingKept(restore.NothingKept(l.journal, path))
}

var changeEffects = map[journal.Op]journal.Effect{
	journal.OpDelete: journal.Deleted, journal.OpOverwrite: journal.Overwritten, journal.OpRename: journal.Overwritten,
	journal.OpAppend: journal.Appended, journal.OpSetAttrs: journal.Altered,
}

func (l *lister) printVersion(step journal.Step, change *journal.Change, asked string) error {
	item := restore.Item{Effect: changeEffects[change.Op], Path: change.Path, Type: change.Before.Type()}
	if change.Before.IsRegular() {
		item.Size = change.Before.Size
	}
	if change.Content == journal.Purged || change.Content == journal.Lost {
		step.State = journal.StatePurged
	}
	var version uint64
	if change.Replaces() && !item.IsDir() {
		version = change.Seq
	}
	if l.wantsJSON() {
		return l.printJSON(versionJSON{stepToJSON(step, journal.Summary{}), itemToJSON(item), version})
	}
	l.printStep(step, oneLine(step.Command))
	fmt.Fprintf(l.out, "       %-11s", item.Effect)
	if item.Path != asked {
		fmt.Fprintf(l.out, "  %s", l.show(item.Path))
	}
	if version != 0 {
		fmt.Fprintf(l.out, "  version %d: %s, last modified %s", version, size(item.Size), when(change.Before.Mtime.Time()))
	} else {
		fmt.Fprintf(l.out, "  had mode %04o", change.Before.Perm())
	}
	fmt.Fprintln(l.out)
	return nil
}
