package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/internal/enforce"
	"guardfs/policy"
)

func rmVerb() *cli.Command {
	return &cli.Command{
		Name: "rm", Usage: "delete files and folders so that undo brings them back, with a mount or without", ArgsUsage: "PATH...",
		Description: "Example: guardfs rm --dry-run build notes.txt",
		Flags: []cli.Flag{
			dryRunFlag(), unfoldDryRunFlag(), jsonFlag(),
			&cli.BoolFlag{Name: "force", Aliases: []string{"f", "rf", "fr"}, Usage: "pass over paths that do not exist"},
			&cli.BoolFlag{Name: "recursive", Aliases: []string{"r", "R"}, Hidden: true}, // out of habit; a folder always goes whole
		},
		Action: action(-1, remove),
	}
}

func remove(in *invocation) error {
	if !in.Args().Present() || slices.Contains(in.Args().Slice(), "") {
		return in.misuse("name the paths to delete; none may be empty")
	}
	removal, err := in.enforcer().Remove(in.ctx, enforce.RemoveRequest{
		Paths: in.Args().Slice(), Command: ownCommandLine(), SkipMissing: in.Bool("force"), DryRun: in.Bool("dry-run"),
	})
	switch undo := in.place().Again("undo %d", removal.Step); {
	case err == nil:
		return in.report().Removal(removal)
	case errors.As(err, new(enforce.RefusedError)):
		return exit{exitBlocked, err}
	case errors.Is(err, policy.ErrProtected):
		return fmt.Errorf("%s: %w; nothing was removed (`guardfs policy` shows what is protected)", policy.BlockProtectedPath, err)
	case removal.Step == 0:
	case errors.Is(err, context.Canceled):
		notify("interrupted; `" + undo + "` brings back what went before that")
	default:
		return fmt.Errorf("%w; `%s` brings back what went before that", err, undo)
	}
	return err
}
