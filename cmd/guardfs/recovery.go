package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/timeline"
	"guardfs/cmd/guardfs/internal/timeline/browser"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/mounts"
	"guardfs/internal/workspace"
	"guardfs/restore"
	"guardfs/restore/database"
)

func (in *invocation) recovery() workspace.Recovery {
	return workspace.Recovery{
		Path: in.workspace, Command: ownCommandLine(), Force: in.Bool("force"), DryRun: in.Bool("dry-run"), Notify: notify,
		Watch: func(j restore.Journal) workspace.Meter { return render.StartMeter(j, "planning") },
	}
}

func (in *invocation) reportRecovery(done workspace.Recovered, err error) error {
	report := in.report()
	switch {
	case done.Plan != nil:
	case errors.As(err, new(*database.Error)):
		return needsPerson(report.Advise(err))
	default:
		return report.Advise(render.Stopped(done.Result, err))
	}
	report.Workspace = done.Root
	if err = cmp.Or(err, report.Recovery(done.Plan, done.Result, done.Applied)); !report.AsJSON && !done.Plan.Refuses() {
		in.remindIfAdrift()
	}
	return cmp.Or(err, needsPerson(report.Shortfall(done.Plan)))
}

func (in *invocation) remindIfAdrift() {
	if !in.adrift {
		return
	}
	if _, err := os.Stat(in.dir); err == nil {
		notify("your shell is still in the folder that was deleted; `cd \"$PWD\"` enters the one that is back")
	}
}

// needsPerson gives an error, if there is one, the exit code for that.
func needsPerson(err error) error {
	if err == nil {
		return nil
	}
	return exit{exitConflict, err}
}

const forceRecoveryUsage = "go ahead although paths have changed since; what is replaced is kept"

func undoVerb() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "reverse a step; by default, the newest that is not undone yet", ArgsUsage: "[STEP]",
		Description: "Repeating it walks back, and `guardfs redo` reverses it. For one file or folder, use `guardfs restore PATH`.\n\n" +
			"Example: guardfs undo --dry-run\n" +
			"Example: guardfs undo --since 10m",
		Flags: []cli.Flag{
			sinceFlag(), sessionFlag(), forceFlag(forceRecoveryUsage), dryRunFlag(), unfoldDryRunFlag(), jsonFlag(),
		},
		Action: action(1, undo),
	}
}

func undo(in *invocation) error {
	selection, err := in.selection(in.Args().Present(), "")
	if err != nil {
		return err
	}
	if in.Args().Present() {
		arg := in.Args().First()
		if arg != "" && !restore.IsNumber(arg) {
			return in.place().NotAStep(arg, workspace.IsPoint(in.workspace, arg, notify))
		}
		if selection.Step, err = parseStep(arg); err != nil {
			return err
		}
	}
	return in.reportRecovery(in.recovery().Undo(in.ctx, selection))
}

func redoVerb() *cli.Command {
	return &cli.Command{
		Name: "redo", Usage: "reverse the newest undo",
		Description: "Example: guardfs undo && guardfs redo",
		Flags:       []cli.Flag{forceFlag(forceRecoveryUsage), dryRunFlag(), unfoldDryRunFlag(), jsonFlag()},
		Action:      action(0, func(in *invocation) error { return in.reportRecovery(in.recovery().Redo(in.ctx)) }),
	}
}

func restoreVerb() *cli.Command {
	return &cli.Command{
		Name: "restore", Usage: "bring back a file's newest version, or what was last taken from a folder", ArgsUsage: "[PATH...]",
		Description: "Example: guardfs restore src README.md\n\n" +
			"With no path, on a terminal, it opens a timeline in which to find what was lost.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "step", Usage: "as it was before `STEP`; with no path, all that the step took"},
			&cli.Uint64Flag{Name: "version", Usage: "the version `NUMBER` that `guardfs log PATH` shows", DefaultText: "the newest"},
			&cli.StringFlag{Name: "to", Usage: "put it below `DIR`, and leave the original path alone"},
			forceFlag("replace what is new at a deleted path; that is kept"), dryRunFlag(), unfoldDryRunFlag(), jsonFlag(),
		},
		Action: action(-1, restorePaths),
	}
}

func restorePaths(in *invocation) (err error) {
	request := restore.Request{Paths: in.Args().Slice(), Version: in.Uint64("version")}
	if err := usage.NonEmpty(in.Context, "to"); err != nil {
		return err
	}
	switch {
	case in.IsSet("version") && (in.NArg() != 1 || in.IsSet("step") || request.Version == 0):
		return in.misuse("--version takes a number from `guardfs log PATH`, one path, and no --step")
	case in.IsSet("step"):
		if request.Step, err = parseStep(in.String("step")); err != nil {
			return err
		}
	case !in.Args().Present() && in.NumFlags() == 0 && render.IsTerminal(os.Stdin) && render.IsCapableTerminal(os.Stdout):
		return in.openTimeline()
	case !in.Args().Present():
		return in.misuse("name a path or a --step to restore; `guardfs log` shows what is kept")
	}
	return in.reportRecovery(in.recovery().Restore(in.ctx, request, in.dir, in.String("to")))
}

func (in *invocation) openTimeline() error {
	err := in.withWorkspace(func(w *workspace.Workspace) error {
		_, err := restore.NewestListed(in.ctx, w)
		return err
	})
	if err != nil {
		return err
	}
	b := browser.New(in.place())
	interrupts.pause()      // the timeline has its own handling
	mounts.Watchdog.Pause() // it would leave the terminal as the timeline has set it
	signal, err := timeline.Run(b, in.out.Screen().Coloured)
	for _, warning := range b.Warnings {
		notify(warning)
	}
	if len(b.Outcomes) == 0 && err == nil {
		b.Outcomes = []string{"nothing was changed"}
	}
	for _, line := range b.Outcomes {
		fmt.Fprintln(in.out, line)
	}
	in.remindIfAdrift()
	if signal != 0 {
		return exit{code: 128 + int(signal)}
	}
	return err
}
