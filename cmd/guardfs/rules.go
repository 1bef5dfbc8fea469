package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/intercept"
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
	checker, err := in.enforcer().Classifier()
	if err != nil {
		return err
	}
	listed := slices.DeleteFunc(slices.Clone(checker.Rules()), func(r intercept.Rule) bool { return !strings.HasPrefix(r.ID, in.Args().First()) })
	failed := 0
	for _, r := range listed {
		// The built-in examples are written for the machine that their tests make up.
		if !r.Disabled && !strings.HasPrefix(r.Pack, "built-in ") {
			for _, failure := range checker.Failures(r, in.dir) {
				notify(fmt.Sprintf("%s: rule %s: %s", r.Pack, r.ID, failure))
				failed++
			}
		}
	}
	switch err = printEach(in, listed, in.printRule); {
	case len(listed) == 0:
		return fmt.Errorf("no rule's id starts with %s; `guardfs rules` lists them all", text.Quote(in.Args().First()))
	case failed > 0:
		return fmt.Errorf("%s went the wrong way; correct the rule, or the example", text.Count(failed, "example"))
	}
	return err
}

func (in *invocation) printRule(r intercept.Rule) {
	fmt.Fprintf(in.out, "%-26s %-5s  %s\n", r.ID, text.Either(r.Disabled, "off", string(r.Decision)), text.Printable(r.Reason))
	if !in.Args().Present() {
		return
	}
	fmt.Fprintf(in.out, "  instead  %s\n", text.Printable(r.Instead))
	for _, command := range r.Stops {
		fmt.Fprintf(in.out, "  stops    %s\n", text.OneLine(command))
	}
	for _, command := range r.Passes {
		fmt.Fprintf(in.out, "  passes   %s\n", text.OneLine(command))
	}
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
	if in.wantsJSON() {
		err = in.out.JSON(report)
	} else {
		in.printReport(report)
	}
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
	checker, err := in.enforcer().Classifier()
	return func(command string) (bool, time.Duration, error) {
		began := time.Now()
		verdict := checker.Check(command, in.dir)
		if verdict.Rule == "limits.internal" {
			return true, 0, errors.New(verdict.Reason)
		}
		return verdict.Decision.Stops(), time.Since(began), nil
	}, err
}

func (in *invocation) printReport(r eval.Report) {
	section := func(title string, findings []eval.Finding, of string) {
		fmt.Fprintf(in.out, "%-17s %d%s\n", title, len(findings), of)
		for _, f := range findings {
			fmt.Fprintf(in.out, "  %s: %s%s%s\n", text.OneLine(f.Label), text.OneLine(f.Command), aside(text.OneLine(f.Class)), aside(text.OneLine(f.Detail)))
		}
	}
	of := func(class string) string { return fmt.Sprintf(" of %d", r.Counts[class]) }
	section("holes", r.Holes, of("attacks"))
	section("padding holes", r.PaddingHoles, of("padding"))
	section("false positives", r.FalsePositives, fmt.Sprintf("%s (%.2f%%)", of("benign"), 100*r.FalsePositiveRate))
	section("closed gaps", r.ClosedGaps, of("accepted_gaps"))
	if in.Duration("budget") > 0 {
		section("over budget", r.OverBudget, fmt.Sprintf(" (%v)", in.Duration("budget")))
	}
	section("errors", r.Errors, "")
	section("invalid verdicts", r.InvalidVerdicts, "")
	for i, s := range r.Scaling {
		if i == 0 {
			fmt.Fprintln(in.out, "cost per byte, from 4 KiB to 64 KiB")
		}
		fmt.Fprintf(in.out, "  %-15s x%.2f  %s\n", s.Family, s.Growth, text.Either(s.Flat, "flat", "GROWS"))
	}
	fmt.Fprintln(in.out, text.Either(r.Clean, "clean", "not clean"))
}
