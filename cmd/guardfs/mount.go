package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/doctor"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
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

func statusVerb() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "say whether the workspace is guarded, and what the store holds",
		Description: "Example: guardfs status --json",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, status),
	}
}

func status(in *invocation) error {
	overview, err := doctor.ReadOverview(in.workspace, notify)
	if err != nil {
		return err
	}
	return in.report().Status(overview)
}

func runVerb() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a command with the workspace guarded, and say what it changed", ArgsUsage: "-- COMMAND...",
		Description: "Example: guardfs run -- claude",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "confine", Usage: "have the kernel refuse writes outside the workspace, but for temp folders, caches and the agent's state"},
			forceFlag("run although a program from before is using a database or a lock inside"), taskFlag(),
		},
		Action: action(-1, run),
	}
}

func run(in *invocation) error {
	if !in.Args().Present() {
		return in.misuse("name a command to run, as in: guardfs run -- bash")
	}
	outcome, err := workspace.Run(in.workspace, workspace.Job{
		Args: in.Args().Slice(), Dir: in.dir, Confine: in.Bool("confine"), Force: in.Bool("force"),
		Prepare: func(effective *policy.Policy) error {
			for _, warning := range doctor.HookWarnings(filepath.Base(in.Args().First()), in.workspace, in.dir) {
				notify(warning)
			}
			return in.enforcer().StartTask(effective)
		},
		Summarize: in.summarizeSession,
	}, notify)
	in.report().Lingering(outcome)
	if outcome.Status == 0 {
		return err
	}
	return exit{outcome.Status, err}
}

func (in *invocation) summarizeSession(j restore.History, session journal.Session, effective *policy.Policy) error {
	steps, summary, err := restore.SummarizeSession(in.ctx, j, session)
	if err != nil || len(steps) == 0 {
		return err
	}
	stderr := render.NewOutput(os.Stderr)
	stderr.Session(in.place(), session, steps, summary)
	_ = stderr.Flush() // as with notify, there is nowhere to report a failure
	usage, err := j.Usage()
	for _, warning := range workspace.SpaceWarnings(usage, effective) {
		notify(warning)
	}
	return err
}
