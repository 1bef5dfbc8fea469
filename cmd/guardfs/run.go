package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/doctor"
	"guardfs/internal/mounts"
	"guardfs/internal/sandbox"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/layout"
	"guardfs/policy"
	"guardfs/restore"
)

func runVerb() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a command with the workspace guarded, and say what it changed", ArgsUsage: "-- COMMAND...",
		Description: "Example: guardfs run -- claude",
		Flags:       []cli.Flag{confineFlag(), forceFlag("run although a program from before is using a database or a lock inside"), taskFlag()},
		Action:      action(-1, run),
	}
}

func confineFlag() cli.Flag {
	return &cli.BoolFlag{Name: "confine", Usage: "have the kernel refuse writes outside the workspace, but for temp folders, caches and the agent's state"}
}

func run(in *invocation) error {
	if !in.Args().Present() {
		return usage.Error(in.Context, errors.New("name a command to run, as in: guardfs run -- bash"))
	}
	// This comes before the mount, so that a refusal leaves nothing behind.
	if in.Bool("confine") {
		if err := sandbox.CheckConfinable(); err != nil {
			return notRun(err)
		}
	}
	w, bypassers, err := workspace.Mount(in.workspace, service.MountOptions{Temporary: true}, in.Bool("force"), notify)
	if err != nil {
		return notRun(offerForce(err))
	}
	command := &sandbox.Command{Args: in.Args().Slice(), Workspace: in.workspace, Dir: in.dir, Env: map[string]string{}, Daemon: w.Mount.PID}
	defer command.Close()
	// The shell that calls `run` is no bypasser worth a word: the command enters afresh.
	tellOfBypassers(slices.DeleteFunc(bypassers, func(p mounts.Process) bool { return p.Own }))
	effective, err := policy.Load(in.workspace)
	if err == nil {
		err = in.enforcer().StartTask(effective)
	}
	if err == nil && in.Bool("confine") {
		err = notRun(command.Confine(effective, notify))
	}
	if err != nil {
		w.Close()
		return errors.Join(err, service.UnmountIfIdle(in.workspace))
	}
	if len(effective.Withheld) > 0 {
		notify(fmt.Sprintf("%s has %s that would loosen the guard, left out until `guardfs trust`", policy.FileName, text.Count(len(effective.Withheld), "setting")))
	}
	for _, warning := range doctor.HookWarnings(filepath.Base(in.Args().First()), in.workspace, in.dir) {
		notify(warning)
	}
	if file := mounts.UnguardedOutput(in.workspace); file != "" {
		notify("your shell opened " + text.Quote(file) + " before guardfs started, so that redirect is not guarded; to guard it: guardfs run -- sh -c 'COMMAND > FILE'")
	}
	outcome, runErr := w.Run(command, effective, notify)
	died := errors.Is(runErr, workspace.ErrDaemonDied)
	if !died && outcome.Session.ID != "" {
		if err := in.summarizeSession(w, outcome.Session, effective); err != nil {
			notify("cannot summarise the session: " + err.Error())
		}
	}
	w.Close()
	if died {
		return exit{outcome.Status, fmt.Errorf("%w; what it changed until then is kept: see `guardfs log`, and %s for the cause", runErr, layout.LogPath)}
	}
	in.leaveMount(outcome, w.Mount.Temporary)
	if outcome.Status == 0 && runErr == nil {
		return nil
	}
	return exit{outcome.Status, runErr}
}

func notRun(err error) error {
	if err != nil {
		err = fmt.Errorf("%w; the command was not run", err)
	}
	return err
}

// leaveMount unmounts a temporary mount, or says why it stays.
func (in *invocation) leaveMount(outcome workspace.Outcome, temporary bool) {
	const byItself = "it unmounts by itself afterwards"
	stays := func(why, next string) { notify("still mounted and guarded, " + why + "; " + next) }
	var busy *service.BusyError
	if survivors := mounts.Describe(outcome.Survivors); temporary && outcome.SurvivorsInside {
		stays("held by "+survivors, byItself)
	} else if temporary && len(outcome.Survivors) > 0 {
		stays("since the command left "+survivors+" running", byItself+", or with `"+in.again("unmount")+"`")
	} else if err := service.UnmountIfIdle(in.workspace); errors.As(err, &busy) {
		stays("held by "+mounts.Describe(busy.Holders), text.Either(busy.Lingers, byItself, "run `"+in.again("unmount")+"` when that is done"))
	} else if err != nil {
		notify(err.Error())
	}
}

func (in *invocation) summarizeSession(j journal.Journal, session journal.Session, effective *policy.Policy) error {
	steps, err := restore.SessionSteps(j, session)
	// What was undone inside the session is no news, and not for the hint to take back.
	steps = slices.DeleteFunc(steps, func(step journal.Step) bool { return !restore.PartOfSessionUndo(step) })
	if err != nil || len(steps) == 0 {
		return err
	}
	net, err := restore.Net(j, steps...)
	if err != nil {
		return err
	}
	summary := restore.Summarize(net)
	if len(steps) == 1 && steps[0].State != journal.StatePurged {
		_ = j.Summarize(steps[0].ID, steps[0].Revision, summary) // it spares the next log the same work
	}
	delete(summary.Tallies, journal.Temporary)
	stderr := render.NewOutput(os.Stderr)
	stderr.Summary(in.place(), "guardfs: ", summary)
	_ = stderr.Flush() // as with notify, there is nowhere to report a failure
	delete(summary.Tallies, journal.Discarded)
	if restore.Reversible(summary) && len(steps) == 1 {
		notify("to take it back: " + in.again("undo %d", steps[0].ID))
	} else if restore.Reversible(summary) && len(steps) > 1 {
		notify(fmt.Sprintf("to take it all back: %s  (`guardfs log` lists its steps)", in.again("undo --session %s", session.ID)))
	}
	usage, err := j.Usage()
	for _, warning := range workspace.SpaceWarnings(usage, effective) {
		notify(warning)
	}
	return err
}
