package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/usage"
)

// Flags that several verbs share. Each verb needs an instance of its own.

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print JSON"} }

func dryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "dry-run", Usage: "say what would be done, and do nothing"}
}

func forceFlag(help string) cli.Flag { return &cli.BoolFlag{Name: "force", Usage: help} }

func unfoldFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "list every path, and fold none into its folder"}
}

// unfoldDryRunFlag is for a verb that acts, where --all alone would be taken to mean "act on everything".
func unfoldDryRunFlag() cli.Flag {
	return &cli.BoolFlag{Name: "all", Usage: "with --dry-run, list every path", Action: func(c *cli.Context, set bool) error {
		if set && !c.Bool("dry-run") {
			return usage.Error(c, errors.New("--all only makes --dry-run list every path, so nothing was done"))
		}
		return nil
	}}
}

func sinceFlag() cli.Flag {
	return &cli.StringFlag{Name: "since", Usage: "every step after `POINT`: a checkpoint, a step (itself included) or a time such as 10m"}
}

func sessionFlag() cli.Flag {
	return &cli.StringFlag{Name: "session", Usage: "every step of the session `ID`, or last"}
}

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "take the task policy from `FILE[#ID]`, an evals.json, or with auto detect one"}
}
