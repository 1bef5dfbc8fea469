package main

import (
	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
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

func (in *invocation) showStep(w *workspace.Workspace) error {
	id, args, err := in.leadingStep()
	if err != nil {
		return err
	}
	paths, err := in.knownPaths(w, args)
	if err != nil {
		return err
	}
	reader := render.StartMeter(w, "summarising")
	defer reader.Stop()
	step, err := restore.StepToShow(in.Context.Context, reader, id, paths)
	if err != nil {
		return err
	}
	net, err := restore.Net(in.Context.Context, reader, step)
	if reader.Stop(); err != nil {
		return err
	}
	return in.report().Net(step, net, paths, w.Mounted)
}
