package main

import (
	"github.com/urfave/cli/v2"

	"guardfs/restore"
)

func redoVerb() *cli.Command {
	return &cli.Command{
		Name: "redo", Usage: "reverse the newest undo",
		Description: "Example: guardfs undo && guardfs redo",
		Flags:       []cli.Flag{forceFlag(forceRecoveryUsage), dryRunFlag(), unfoldDryRunFlag(), jsonFlag()},
		Action:      action(0, func(in *invocation) error { return in.recover(restore.PlanRedo) }),
	}
}
