package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/database"
)

// A planner is what undo, redo and restore differ in.
type planner func(context.Context, *workspace.Workspace, restore.Journal, restore.Options) (*restore.Plan, error)

// recover plans, applies unless told or obliged not to, and reports.
func (in *invocation) recover(planWith planner) error {
	return in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error {
		meter := render.StartMeter(w, "planning")
		defer meter.Stop()
		options := restore.Options{Force: in.Bool("force"), Command: ownCommandLine(), Policy: w.RecoveryPolicy(notify), Progress: meter.Applied}
		plan, err := planWith(in.ctx, w, meter, options)
		report := in.report() // only now, since `restore --to` moves the place
		if errors.As(err, new(*database.Error)) {
			return needsPerson(report.Advise(err))
		} else if err != nil {
			return report.Advise(err)
		}
		var result restore.Result
		applies := !in.Bool("dry-run") && !plan.Refuses()
		if applies {
			if result, err = plan.Apply(in.ctx); err != nil {
				return render.Stopped(result, err)
			}
		}
		meter.Stop()
		if err = report.Recovery(plan, result, applies); !report.AsJSON && !plan.Refuses() {
			in.remindIfAdrift()
		}
		return cmp.Or(err, needsPerson(report.Shortfall(plan)))
	})
}

func (in *invocation) remindIfAdrift() {
	if in.adrift && statError(in.dir) == nil {
		notify("your shell is still in the folder that was deleted; `cd \"$PWD\"` enters the one that is back")
	}
}

// needsPerson gives an error, if there is one, the exit code for that.
func needsPerson(err error) error {
	if err == nil {
		return nil
	}
	return exit{exitConflict, err}
}

const forceRecoveryUsage = "go ahead although paths have changed since; what is replaced is kept"

func undoVerb() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "reverse a step; by default, the newest that is not undone yet", ArgsUsage: "[STEP]",
		Description: "Repeating it walks back, and `guardfs redo` reverses it. For one file or folder, use `guardfs restore PATH`.\n\n" +
			"Example: guardfs undo --dry-run\n" +
			"Example: guardfs undo --since 10m",
		Flags: []cli.Flag{
			sinceFlag(), sessionFlag(), forceFlag(forceRecoveryUsage), dryRunFlag(), unfoldDryRunFlag(), jsonFlag(),
		},
		Action: action(1, undo),
	}
}

func undo(in *invocation) error {
	selection, err := in.selection(in.Args().Present(), "")
	if err != nil {
		return err
	}
	if in.Args().Present() {
		if selection.Step, err = parseStep(in.Args().First()); err != nil {
			return in.explainNotAStep(in.Args().First(), err)
		}
	}
	return in.recover(func(ctx context.Context, _ *workspace.Workspace, j restore.Journal, options restore.Options) (*restore.Plan, error) {
		return restore.PlanUndo(ctx, j, selection, options)
	})
}

// explainNotAStep gives the command for what undo's argument looks like.
func (in *invocation) explainNotAStep(arg string, err error) error {
	if arg == "" || restore.IsNumber(arg) {
		return err
	}
	_, isPoint := restore.ParseMoment(arg)
	_ = in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error { // with no history, it is no checkpoint
		checkpoints, err := w.Checkpoints()
		isPoint = isPoint || slices.ContainsFunc(checkpoints, func(c journal.Checkpoint) bool { return c.Name == arg })
		return err
	})
	advice := fmt.Sprintf("`%s` brings back a path", in.place().Again("restore %s", text.Quote(arg)))
	switch {
	case isPoint:
		advice = fmt.Sprintf("`%s` goes back to that point", in.place().Again("undo --since %s", text.Quote(arg)))
	case arg == "last" || arg == "all":
		advice = fmt.Sprintf("`%s` takes back the newest step, `%s` the newest session", in.place().Again("undo"), in.place().Again("undo --session last"))
	case restore.IsNumber(strings.TrimPrefix(arg, "s")):
		advice = fmt.Sprintf("`%s` takes back that session", in.place().Again("undo --session %s", arg))
	}
	return fmt.Errorf("%s is not a step's number; %s, and `%s` lists the steps", text.Quote(arg), advice, in.place().Again("log"))
}

func redoVerb() *cli.Command {
	return &cli.Command{
		Name: "redo", Usage: "reverse the newest undo",
		Description: "Example: guardfs undo && guardfs redo",
		Flags:       []cli.Flag{forceFlag(forceRecoveryUsage), dryRunFlag(), unfoldDryRunFlag(), jsonFlag()},
		Action: action(0, func(in *invocation) error {
			return in.recover(func(ctx context.Context, _ *workspace.Workspace, j restore.Journal, options restore.Options) (*restore.Plan, error) {
				return restore.PlanRedo(ctx, j, options)
			})
		}),
	}
}
