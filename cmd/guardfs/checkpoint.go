package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

func checkpointVerb() *cli.Command {
	return &cli.Command{
		Name: "checkpoint", Usage: "name this moment, to undo back to it; with no name, list the checkpoints", ArgsUsage: "[NAME]",
		Description: "The files as they are now stay restorable until it is deleted. Using a name again moves it.\n\n" +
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
