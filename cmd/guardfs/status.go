package main

import (
	"github.com/urfave/cli/v2"

	"guardfs/internal/doctor"
)

func statusVerb() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "say whether the workspace is guarded, and what the store holds",
		Description: "Example: guardfs status --json",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, status),
	}
}

func status(in *invocation) error {
	overview, err := doctor.ReadOverview(in.workspace, !in.Bool("json"), notify)
	if err != nil {
		return err
	}
	return in.report().Status(overview)
}
