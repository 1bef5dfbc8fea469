package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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
	err := in.forImpatientReader(func() error {
		return in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error { return in.list(w) })
	})
	if errors.Is(err, journal.ErrNoStore) && !in.Args().Present() {
		notify(err.Error())
		return nil
	}
	return err
}

func (in *invocation) list(j *workspace.Workspace) (err error) {
	log := &render.Log{Report: in.report(), Log: &restore.Log{Deleted: in.Bool("deleted"), Limit: restore.NoLimit, Singly: in.wantsJSON()}}
	defer log.StopProgress()
	if in.IsSet("session") {
		if log.Session, err = restore.FindSession(j, in.String("session")); err != nil {
			return err
		}
	}
	if in.IsSet("limit") {
		log.Limit = int(min(in.Uint("limit"), restore.NoLimit))
	}
	paths, err := j.Resolve(in.dir, in.Args().Slice())
	if err == nil && len(paths) > 0 {
		log.Query, err = in.pathOrPattern(j, paths[0])
	}
	// Under a limit, a count would pass for the whole.
	log.Folds = log.Query.Pattern == "" && !log.Unfold && !in.IsSet("limit") && !log.AsJSON
	log.Brief = log.Folds && len(paths) == 0
	switch {
	case err != nil:
		return err
	case log.Deleted || len(paths) > 0:
		return in.listVersions(j, log, paths)
	}
	summarize := func(step journal.Step) (journal.Summary, error) { return log.SummaryOf(in.ctx, j, step) }
	for entry, err := range log.Steps(in.ctx, j, summarize) {
		if err == nil {
			err = log.Entry(entry)
		}
		if err != nil || log.ReaderGone() {
			return err
		}
	}
	if log.End(); log.Listed.Load() == 0 && !log.Full() && !log.AsJSON {
		notify("no changes are on record; they come from `guardfs run -- COMMAND` or `guardfs mount`")
	}
	return nil
}

// pathOrPattern reads the argument as a path if the journal knows one like it, and otherwise as a pattern.
func (in *invocation) pathOrPattern(j journal.Reader, path string) (journal.HistoryQuery, error) {
	arg, literal := in.Args().First(), journal.HistoryQuery{Path: path}
	anchored := filepath.IsAbs(arg) || arg == "." || arg == ".." || strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "../")
	if journal.IsPattern(arg) {
		if known, err := restore.OnRecord(in.ctx, j, path); known || err != nil {
			return literal, err
		}
	} else if anchored || !in.Bool("deleted") { // who looks for a deleted file may well have its name, and not its folder
		return literal, nil
	} else if version, err := restore.NewestVersion(in.ctx, j, literal); version != nil {
		return literal, err
	}
	if !anchored {
		return journal.HistoryQuery{Pattern: arg}, nil
	}
	base, rest := doublestar.SplitPattern(arg)
	folder, inside := workspace.Relative(in.workspace, workspace.RealPath(in.absolute(base)))
	if !inside {
		return literal, nil
	}
	return journal.HistoryQuery{Path: folder, Pattern: "/" + rest}, nil
}

func (in *invocation) listVersions(j restore.History, log *render.Log, paths []string) error {
	var top *restore.Version
	topFolded := false
	log.Searching()
	for run, err := range log.Runs(in.ctx, j) {
		if err != nil {
			return err
		}
		folded, err := log.Run(run)
		if err != nil || log.ReaderGone() {
			return err
		}
		if top == nil {
			top, topFolded = &run.Versions[0], folded
		}
	}
	switch log.StopProgress(); {
	case !log.Deleted && log.Exists:
		log.End()
	case !log.Deleted || top == nil && !log.Full():
		return in.explainEmptyLog(j, log, paths)
	case top != nil && !log.AsJSON:
		needsNumber, err := restore.NeedsNumber(in.ctx, j, *top)
		log.WayBack(*top, topFolded, needsNumber)
		return err
	}
	return nil
}

func (in *invocation) explainEmptyLog(j restore.History, log *render.Log, paths []string) error {
	switch arg := text.Quote(in.Args().First()); {
	case len(paths) == 0:
		if !log.AsJSON {
			notify(fmt.Sprintf("no deleted file is left to restore; `%s` also shows what was overwritten or moved", in.place().Again("log")))
		}
		return nil
	case !log.Deleted && log.Query.Pattern != "":
		return fmt.Errorf("nothing that is kept matches %s; `%s` lists the deleted files", arg, in.place().Again("log --deleted"))
	case journal.IsPattern(log.Query.Pattern):
		return fmt.Errorf("no deleted file matches %s; `%s` also finds overwritten ones", arg, in.place().Again("log %s", arg))
	case log.Deleted:
		log.Searching()
		if other, err := restore.NewestVersion(in.ctx, j, log.Query); other != nil {
			arg = text.Either(log.Query.Pattern != "", log.Path(other.Path), arg) // a bare name was found in another folder
			return cmp.Or(err, fmt.Errorf("no deleted file is left to restore for %s, but it has versions; `%s` lists them", arg, in.place().Again("log %s", arg)))
		}
	}
	return log.Advise(restore.NothingKept(j, paths[0]))
}
