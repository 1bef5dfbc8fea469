package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/timeline"
	"guardfs/cmd/guardfs/internal/timeline/browser"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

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
	request := restore.Request{Version: in.Uint64("version")}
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
	return in.recover(func(ctx context.Context, w *workspace.Workspace, j restore.Journal, options restore.Options) (plan *restore.Plan, err error) {
		if request.Paths, err = w.Resolve(in.dir, in.Args().Slice()); err != nil {
			return nil, err
		}
		if !in.IsSet("to") {
			return restore.PlanRestore(ctx, j, request, options)
		}
		to := workspace.RealPath(in.absolute(in.String("to")))
		var inside bool
		if request.Into, inside = workspace.Relative(in.workspace, to); inside {
			return restore.PlanRestore(ctx, j, request, options)
		}
		// The folders that are missing are made by the plan, so a dry run makes none.
		base := to
		for errors.Is(statError(base), os.ErrNotExist) {
			base = filepath.Dir(base)
		}
		folder, err := unix.Open(base, disk.AsFolder, 0)
		if err != nil {
			return nil, fmt.Errorf("cannot restore into %s: %w; name a folder", text.Quote(to), err)
		}
		if request.Outside, request.Into = &folder, ""; base != to {
			request.Into, _ = filepath.Rel(base, to)
		}
		if plan, err = restore.PlanRestore(ctx, j, request, options); err == nil {
			in.workspace = base // the plan's paths are from there
		}
		return plan, err
	})
}

func (in *invocation) openTimeline() error {
	err := in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error {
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
