package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/compare"
)

func diffVerb() *cli.Command {
	return &cli.Command{
		Name: "diff", Usage: "show what a step did to files, line by line; by default, the newest step", ArgsUsage: "[STEP] [PATH...]",
		Description: "Example: guardfs diff --since 10m src\n\n" +
			"With paths and no step, it shows the newest step that changed them.\n" +
			"In a pipe it prints a patch, which `git apply` takes at the workspace root.",
		Flags: []cli.Flag{
			sinceFlag(), sessionFlag(),
			&cli.BoolFlag{Name: "stat", Usage: "only count each file's changed lines"},
			&cli.BoolFlag{Name: "no-pager", Usage: "print straight to the terminal"},
			jsonFlag(),
		},
		Action: action(-1, showDiff),
	}
}

func showDiff(in *invocation) error {
	selection, err := in.selection(restore.IsNumber(in.Args().First()), ", and write a file named 12 as ./12")
	var args []string
	if err == nil {
		selection.Step, args, err = in.leadingStep()
	}
	if since, isTime := restore.ParseMoment(selection.Since); isTime && since.After(time.Now()) {
		err = fmt.Errorf("%s is yet to come; name a time in the past, or an age such as 10m", text.Quote(selection.Since))
	}
	if err != nil {
		return err
	}
	diff := &render.Diff{Report: in.report(), Stat: in.Bool("stat")}
	err = in.withWorkspace(func(w *workspace.Workspace) error {
		paths, err := w.ResolveKnown(in.ctx, in.dir, args)
		if err != nil {
			return diff.Advise(err)
		}
		diff.Diff, err = restore.Compare(in.ctx, w, selection, paths)
		return err
	})
	if err != nil {
		return err
	}
	open := func(use func(*workspace.Workspace) error) error {
		if err := in.out.Flush(); err != nil { // the reader need not wait for the next batch
			return err
		}
		return in.withWorkspace(use)
	}
	show := in.forImpatientReader
	if diff.ForPerson() {
		show = in.page
	}
	if err := show(func() error { return diff.Print(compare.Files(in.ctx, open, diff.Pairs, diff.SizeLimit())) }); err != nil {
		return err
	}
	return needsPerson(diff.Incomplete())
}

func showVerb() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "list a step's net changes; by default, the newest step's", ArgsUsage: "[STEP] [PATH...]",
		Description: "A long list is folded into folders. With a path, all that changed there is listed.\n\n" +
			"Example: guardfs show 12\n" +
			"Example: guardfs show 12 src",
		Flags:  []cli.Flag{unfoldFlag(), jsonFlag()},
		Action: action(-1, func(in *invocation) error { return in.withWorkspace(in.showStep) }),
	}
}

func (in *invocation) showStep(w *workspace.Workspace) error {
	id, args, err := in.leadingStep()
	if err != nil {
		return err
	}
	paths, err := w.ResolveKnown(in.ctx, in.dir, args)
	if err != nil {
		return in.report().Advise(err)
	}
	reader := render.StartMeter(w, "summarising")
	defer reader.Stop()
	step, err := restore.StepToShow(in.ctx, reader, id, paths)
	if err != nil {
		return err
	}
	net, err := restore.Net(in.ctx, reader, step)
	if reader.Stop(); err != nil {
		return err
	}
	return in.report().Net(step, net, paths, w.Mounted)
}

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
	err := in.forImpatientReader(func() error { return in.withWorkspace(in.list) })
	if errors.Is(err, journal.ErrNoStore) && !in.Args().Present() {
		notify(err.Error())
		return nil
	}
	return err
}

func (in *invocation) list(w *workspace.Workspace) error {
	listing := &restore.Log{Deleted: in.Bool("deleted"), Limit: restore.NoLimit}
	if in.IsSet("limit") {
		listing.Limit = int(min(in.Uint("limit"), restore.NoLimit))
	}
	log, err := w.Log(in.ctx, listing, in.String("session"), in.dir, in.Args().Slice())
	if err != nil {
		return err
	}
	return in.report().Log(in.ctx, w, log, in.IsSet("limit"))
}

func checkpointVerb() *cli.Command {
	return &cli.Command{
		Name: "checkpoint", Usage: "name this moment, to undo back to it; with no name, list the checkpoints", ArgsUsage: "[NAME]",
		Description: "No step after a checkpoint expires until it is deleted. Using a name again moves it.\n\n" +
			"Under a mount, .guardfs/at/NAME/ is the workspace as it was then, read-only.\n\n" +
			"Example: guardfs checkpoint clean\n" +
			"Example: guardfs undo --since clean",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "delete", Usage: "delete the checkpoint"}, jsonFlag()},
		Action: action(1, checkpoint),
	}
}

func checkpoint(in *invocation) error {
	name, deletes := in.Args().First(), in.Bool("delete")
	sets := in.Args().Present() && !deletes
	if deletes && name == "" {
		return errors.New("name the checkpoint to delete; `guardfs checkpoint` lists them")
	}
	if sets {
		if err := restore.CheckCheckpointName(name); err != nil {
			return err
		}
	}
	return workspace.With(in.workspace, journal.Options{Create: sets}, notify, func(w *workspace.Workspace) error {
		switch {
		case deletes:
			err := w.DeleteCheckpoint(name)
			if errors.Is(err, journal.ErrNotFound) {
				return fmt.Errorf("there is no checkpoint %s; `guardfs checkpoint` lists them", text.Quote(name))
			}
			return err
		case sets:
			c, err := w.SetCheckpoint(name)
			if err != nil {
				return err
			}
			return in.report().Checkpoint(c, w.Mounted)
		}
		checkpoints, err := w.Checkpoints()
		if err != nil {
			return err
		}
		return in.report().Checkpoints(checkpoints)
	})
}
