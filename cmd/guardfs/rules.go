package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/intercept/eval"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
)

func rulesVerb() *cli.Command {
	return &cli.Command{
		Name: "rules", Usage: "list the classifier's rules, and test the examples of your own", ArgsUsage: "[ID]",
		Description: "With an id, or the start of some, it also prints their examples.\n\nExample: guardfs rules git",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, listRules),
	}
}

func listRules(in *invocation) error {
	in.workspace = workspace.FindAny(in.dir)
	rules, failures, err := in.enforcer().Rules(in.Args().First())
	if err != nil {
		return err
	}
	if len(rules) == 0 {
		return fmt.Errorf("no rule's id starts with %s; `guardfs rules` lists them all", text.Quote(in.Args().First()))
	}
	return in.report().Rules(rules, failures, in.Args().Present())
}

func evalVerb() *cli.Command {
	return &cli.Command{
		Name: "eval", Usage: "measure a command guard against fixtures", ArgsUsage: "DIR",
		Description: "DIR holds attacks.json, benign.json, padding.json and accepted_gaps.json. No command in them is run.\n\n" +
			"Example: guardfs eval testdata/eval",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "guard", Usage: "measure `PROGRAM`, which reads a command and exits 0 to allow it or 2 to stop it"},
			&cli.DurationFlag{Name: "budget", Value: 25 * time.Millisecond, Usage: "the longest that a call may take; 0 judges no timing"},
			jsonFlag(),
		},
		Action: placed(1, evaluate),
	}
}

func evaluate(in *invocation) error {
	if !in.Args().Present() || in.Duration("budget") < 0 {
		return in.misuse("name the folder of fixtures, and no budget below 0")
	}
	dir, err := in.folder(in.Args().First())
	if err != nil {
		return err
	}
	fixtures, err := eval.Load(dir)
	if err != nil {
		return err
	}
	guard, err := in.guardToMeasure()
	if err != nil {
		return err
	}
	report := eval.Run(guard, fixtures, in.Duration("budget"))
	err = in.report().Evaluation(report, in.Duration("budget"))
	if !report.Clean {
		return exit{exitError, err}
	}
	return err
}

func (in *invocation) guardToMeasure() (eval.Guard, error) {
	if in.IsSet("guard") {
		return eval.Program(in.String("guard"), in.dir)
	}
	in.workspace = workspace.FindAny(in.dir)
	return in.enforcer().Guard()
}
