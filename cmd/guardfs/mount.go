package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal/layout"
)

func mountVerb() *cli.Command {
	return &cli.Command{
		Name: "mount", Usage: "guard a workspace until it is unmounted", ArgsUsage: "[DIR]",
		Description: "Example: guardfs mount && cd .",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "foreground", Usage: "be the daemon, until interrupted"},
			&cli.BoolFlag{Name: "allow-other", Usage: "let users other than you and root make files, where they may on disk"},
			forceFlag("mount although a program from before is using a database or a lock inside"),
			jsonFlag(),
			&cli.BoolFlag{Name: "daemon", Hidden: true},
			&cli.BoolFlag{Name: "temporary", Hidden: true},
			&cli.BoolFlag{Name: "echo", Hidden: true},
			&cli.BoolFlag{Name: "sentry", Hidden: true},
		},
		Action: placed(1, mount),
	}
}

// nameWorkspace takes the verb's argument for the workspace, or else finds it.
func (in *invocation) nameWorkspace() (err error) {
	if in.Args().Present() {
		in.workspace, err = in.folder(in.Args().First())
	} else {
		in.workspace, err = workspace.Find(in.dir)
	}
	return err
}

func mount(in *invocation) error {
	if in.Bool("echo") {
		return service.Echo()
	} else if in.Bool("sentry") {
		return layout.StandSentry(os.Stdin)
	}
	if err := in.nameWorkspace(); err != nil {
		return err
	}
	options := service.MountOptions{AllowOther: in.Bool("allow-other"), Temporary: in.Bool("temporary"), Background: in.Bool("daemon")}
	if options.Background || in.Bool("foreground") {
		return workspace.Serve(in.workspace, options, in.Bool("force"), notify)
	}
	state, err := workspace.Mount(in.workspace, options, in.Bool("force"), notify)
	if err != nil {
		return err
	}
	return in.report().Mounted(state.Mount.PID)
}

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
	if busy, ok := errors.AsType[*service.BusyError](err); ok {
		next := "end those or cd out, then run `guardfs unmount " + name + "`"
		if busy.Lingers {
			next = "it stays guarded, and unmounts by itself afterwards; `guardfs unmount --force " + name + "` cuts that off now"
		}
		return exit{exitConflict, fmt.Errorf("%s is held by %s; %s", name, mounts.Describe(busy.Holders), next)}
	} else if err != nil {
		return err
	}
	return in.report().Unmounted(mounted)
}
