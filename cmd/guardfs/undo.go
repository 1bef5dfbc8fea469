package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"guardfs/journal"
	"guardfs/restore"
)

const forceRecoveryUsage = "go ahead although paths have changed since; what is replaced is kept"

func undoVerb() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "reverse a step; by default, the newest that is not undone yet", ArgsUsage: "[STEP]",
		Description: "Example: guardfs undo --since 10m",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "since", Usage: "every step after `POINT`: a checkpoint, a step (itself included) or a time such as 10m"},
			&cli.StringFlag{Name: "session", Usage: "every step of the session `ID`, or last"},
			forceFlag(forceRecoveryUsage), dryRunFlag(), jsonFlag(),
		},
		Action: action(1, undo),
	}
}

func undo(in *invocation) (err error) {
	if err := nonEmpty(in.Context, "since", "session"); err != nil {
		return err
	}
	selection := restore.Selection{Since: in.String("since"), Session: in.String("session")}
	if in.IsSet("since") && in.IsSet("session") || in.Args().Present() && selection != (restore.Selection{}) {
		return usageError(in.Context, errors.New("give one of STEP, --since and --session"), true)
	}
	if in.Args().Present() {
		if selection.Step, err = parseStep(in.Args().First()); err != nil {
			return err
		}
	}
	return in.recover(recovery{did: "undid", would: "would undo", plan: func(j journal.Journal, options restore.Options) (*restore.Plan, error) {
		return restore.PlanUndo(j, selection, options)
	}})
}
