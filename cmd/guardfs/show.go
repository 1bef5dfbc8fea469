package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/journal"
	"guardfs/restore"
)

func showVerb() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "list a step's net changes; by default, the newest step's", ArgsUsage: "[STEP]",
		Description: "Example: guardfs show 12",
		Flags:       []cli.Flag{jsonFlag()},
		Action: action(1, func(in *invocation) error {
			return in.withJournal(journal.Options{}, in.showStep)
		}),
	}
}

func (in *invocation) showStep(j journal.Journal) error {
	step, err := in.stepToShow(j)
	if err != nil {
		return err
	}
	net, err := restore.Net(j, step)
	if err != nil {
		return err
	}
	if in.wantsJSON() {
		return in.printJSON(struct {
			stepJSON
			Changes []itemJSON `json:"changes"`
		}{stepToJSON(step, restore.Summarize(net)), convert(net, itemToJSON)})
	}
	in.printStep(step, printable(step.Command))
	in.printItems(net)
	if step.Expiry != nil {
		fmt.Fprintf(in.out, "  what it kept was destroyed on %s (%s)\n", when(step.Expiry.Time.Time()), printable(string(step.Expiry.Code)))
	} else if len(net) == 0 {
		fmt.Fprintln(in.out, "  no net change")
	}
	return nil
}

func (in *invocation) stepToShow(j journal.Journal) (journal.Step, error) {
	if in.Args().Present() {
		id, err := parseStep(in.Args().First())
		if err != nil {
			return journal.Step{}, err
		}
		step, err := journal.FindStep(j, id)
		return step, restore.StepError(id, err)
	}
	for step, err := range journal.AllSteps(j) {
		if err != nil {
			return step, err
		}
		if summary, err := restore.SummaryOf(j, step); err != nil || restore.Listed(step, summary) {
			return step, err
		}
	}
	return journal.Step{}, errors.New("there are no steps yet; they come from `guardfs run -- COMMAND` or `guardfs mount`")
}
