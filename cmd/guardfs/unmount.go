package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
)

func unmountVerb() *cli.Command {
	return &cli.Command{
		Name: "unmount", Usage: "stop guarding a workspace; its history stays", ArgsUsage: "[DIR]",
		Description: "Example: cd .. && guardfs unmount project",
		Flags:       []cli.Flag{forceFlag("unmount although that breaks a container's volume or a program's watch"), jsonFlag()},
		Action:      placed(1, unmount),
	}
}

func unmount(in *invocation) error {
	if err := in.nameWorkspace(); err != nil {
		return err
	}
	if above := mounts.Above(in.workspace); above != "" {
		in.workspace = above
	}
	if err := in.personOnly(); err != nil {
		return err
	}
	report := "%s is not mounted\n"
	if mounts.Above(in.workspace) != "" {
		report = "no longer guarding %s\n"
		var busy *service.BusyError
		if err := service.Unmount(in.workspace, in.Bool("force")); errors.As(err, &busy) && busy.Lingers {
			return exit{exitConflict, fmt.Errorf("%s is held by %s; it stays guarded, and unmounts by itself afterwards; `guardfs unmount --force %s` cuts that off now",
				text.Quote(in.workspace), mounts.Describe(busy.Holders), text.Quote(in.workspace))}
		} else if busy != nil {
			return exit{exitConflict, fmt.Errorf("%s is held by %s; end those or cd out, then run `guardfs unmount %s`",
				text.Quote(in.workspace), mounts.Describe(busy.Holders), text.Quote(in.workspace))}
		} else if err != nil {
			return err
		}
	}
	service.AcceptLapse(in.workspace)
	if in.wantsJSON() {
		return in.out.JSON(mountJSON{Workspace: in.workspace})
	}
	fmt.Fprintf(in.out, report, text.Quote(in.workspace))
	return nil
}
