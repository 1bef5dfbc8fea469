package main

import (
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/doctor"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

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

func (in *invocation) summarizeSession(j restore.History, session journal.Session) error {
	steps, summary, err := restore.SummarizeSession(in.ctx, j, session)
	if err != nil || len(steps) == 0 {
		return err
	}
	stderr := render.NewOutput(os.Stderr)
	stderr.Session(in.place(), session, steps, summary)
	_ = stderr.Flush() // as with notify, there is nowhere to report a failure
	usage, err := j.Usage()
	for _, warning := range workspace.DiskWarnings(usage) {
		notify(warning)
	}
	return err
}
