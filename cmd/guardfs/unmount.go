package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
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
	mounted, err := workspace.Unmount(in.workspace, in.Bool("force"))
	name := text.Quote(in.workspace)
	if busy := (*service.BusyError)(nil); errors.As(err, &busy) {
		next := "end those or cd out, then run `guardfs unmount " + name + "`"
		if busy.Lingers {
			next = "it stays guarded, and unmounts by itself afterwards; `guardfs unmount --force " + name + "` cuts that off now"
		}
		return exit{exitConflict, fmt.Errorf("%s is held by %s; %s", name, mounts.Describe(busy.Holders), next)}
	} else if err != nil {
		return err
	}
	if in.wantsJSON() {
		return in.out.JSON(mountJSON{Workspace: in.workspace})
	}
	fmt.Fprintln(in.out, text.Either(mounted, "no longer guarding "+name, name+" is not mounted"))
	return nil
}
