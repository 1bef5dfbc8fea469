package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/intercept"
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
	listed, failed := 0, 0
	for _, r := range checker.Rules() {
		if !strings.HasPrefix(r.ID, in.Args().First()) {
			continue
		}
		listed++
		if !in.wantsJSON() {
			in.printRule(r)
		} else if err := in.out.JSON(r); err != nil {
			return err
		}
		// The built-in examples are written for the machine that their tests make up.
		if !r.Disabled && !strings.HasPrefix(r.Pack, "built-in ") {
			for _, failure := range checker.Failures(r, in.dir) {
				notify(fmt.Sprintf("%s: rule %s: %s", r.Pack, r.ID, failure))
				failed++
			}
		}
	}
	switch {
	case listed == 0:
		return fmt.Errorf("no rule's id starts with %s; `guardfs rules` lists them all", text.Quote(in.Args().First()))
	case failed > 0:
		return fmt.Errorf("%s went the wrong way; correct the rule, or the example", text.Count(failed, "example"))
	}
	return nil
}

func (in *invocation) printRule(r intercept.Rule) {
	decision := string(r.Decision)
	if r.Disabled {
		decision = "off"
	}
	fmt.Fprintf(in.out, "%-26s %-5s  %s\n", r.ID, decision, text.Printable(r.Reason))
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
