package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/fusefs"
)

func unmountVerb() *cli.Command {
	return &cli.Command{
		Name: "unmount", Usage: "stop guarding a workspace; its history stays", ArgsUsage: "[DIR]",
		Description: "Example: cd .. && guardfs unmount project",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, unmount),
	}
}

func unmount(in *invocation) error {
	if err := in.nameWorkspace(); err != nil {
		return err
	}
	if above := fusefs.MountAbove(in.workspace); above != "" {
		in.workspace = above
	}
	if err := in.personOnly(); err != nil {
		return err
	}
	report := "%s is not mounted\n"
	if fusefs.MountAbove(in.workspace) != "" {
		report = "no longer guarding %s\n"
		var busy *fusefs.BusyError
		if err := fusefs.Unmount(in.workspace); errors.As(err, &busy) {
			return exit{exitConflict, fmt.Errorf("%s is held by %s; end those or cd out, then run `guardfs unmount %s`",
				quote(in.workspace), describeProcesses(busy.Holders), quote(in.workspace))}
		} else if err != nil {
			return err
		}
	}
	if in.wantsJSON() {
		return in.printJSON(mountJSON{Workspace: in.workspace})
	}
	fmt.Fprintf(in.out, report, quote(in.workspace))
	return nil
}
