package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

func showVerb() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "list a step's net changes; by default, the newest step's", ArgsUsage: "[STEP] [PATH...]",
		Description: "A long list is folded into folders. With a path, all that changed there is listed.\n\n" +
			"Example: guardfs show 12\n" +
			"Example: guardfs show 12 src",
		Flags: []cli.Flag{unfoldFlag(), jsonFlag()},
		Action: action(-1, func(in *invocation) error {
			return in.withWorkspace(journal.Options{}, in.showStep)
		}),
	}
}

func (in *invocation) showStep(j *workspace.Workspace) error {
	number, args := "", in.Args().Slice()
	if len(args) > 0 && isNumber(args[0]) {
		number, args = args[0], args[1:]
	}
	paths, err := in.knownPaths(j, args)
	if err != nil {
		return err
	}
	reader := render.StartMeter(j, "summarising")
	defer reader.Stop()
	step, err := stepToShow(reader, number, paths)
	if err != nil {
		return err
	}
	net, err := restore.Net(reader, step)
	if err != nil {
		return err
	}
	summary := restore.Summarize(net)
	reader.Stop()
	if len(paths) > 0 {
		net = slices.DeleteFunc(net, func(item restore.Item) bool { return !item.BearsOn(paths) })
	}
	if in.wantsJSON() {
		return in.out.JSON(struct {
			render.StepJSON
			Changes []render.ItemJSON `json:"changes"`
		}{render.StepToJSON(step, summary), convert(net, render.ItemToJSON)})
	}
	destructive := restore.Destructive(step, summary)
	in.printNet(step, destructive, net, paths)
	if destructive && step.State == journal.StateRestorable && len(paths) == 0 {
		if j.Mounted {
			fmt.Fprintf(in.out, "to look at what was there before: ls %s\n", in.place().Past(fmt.Sprint(step.ID)))
		}
		fmt.Fprintf(in.out, "to take it back: %s\n", in.again("undo %d", step.ID))
	}
	return nil
}

func (in *invocation) printNet(step journal.Step, destructive bool, net []restore.Item, paths []string) {
	tone := toneOf(step, destructive)
	fmt.Fprintf(in.out, "%s  %s%s\n", in.out.Screen().Paint(tone, stepHeading(step, destructive)), step.Start.Time().Format("2006-01-02 15:04:05 MST"), unfinishedNote(step))
	fmt.Fprintf(in.out, "$ %s\n", in.out.Screen().Paint(tone, text.Printable(step.Command)))
	switch folded := in.out.Folding(in.place(), net, in.Bool("all") || len(paths) > 0); {
	case step.Expiry != nil:
		fmt.Fprintf(in.out, "  what it kept was destroyed on %s (%s)\n", text.When(step.Expiry.Time.Time()), text.Printable(string(step.Expiry.Code)))
	case len(net) == 0 && len(paths) > 0:
		fmt.Fprintf(in.out, "  no net change there; `%s` lists the rest\n", in.again("show %d", step.ID))
	case len(net) == 0:
		fmt.Fprintln(in.out, "  no net change")
	case folded:
		fmt.Fprintf(in.out, "to list every path: %s, or name a folder\n", in.again("show %d --all", step.ID))
	}
}

// stepToShow returns the step with a number, or else the newest that changed one of the paths, or else the newest.
func stepToShow(j journal.Journal, number string, paths []string) (journal.Step, error) {
	if number != "" {
		id, err := parseStep(number)
		if err != nil {
			return journal.Step{}, err
		}
		step, err := journal.FindStep(j, id)
		return step, restore.StepError(id, err)
	}
	if len(paths) > 0 {
		return restore.NewestToChange(j, paths)
	}
	return restore.NewestListed(j)
}
