package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/journal"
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

func run(in *invocation) error {
	if !in.Args().Present() {
		return usageError(in.Context, errors.New("name a command to run, as in: guardfs run -- bash"))
	}
	if err := in.checkConfinable(); err != nil {
		return fmt.Errorf("%w; the command was not run", err)
	}
	client, bypassers, err := in.connectOrMount(service.MountOptions{Temporary: true}, in.checkSharersUnlessForced)
	if err != nil {
		return fmt.Errorf("%w; the command was not run", err)
	}
	// The shell that calls `run` is no bypasser worth a word: the command enters afresh.
	tellOfBypassers(slices.DeleteFunc(bypassers, func(p service.Process) bool { return p.Own }))
	effective, err := policy.Load(in.workspace)
	if err == nil {
		err = in.applyTask(effective)
	}
	if err == nil {
		err = in.applyConfinement(client, effective)
	}
	if err != nil {
		client.Close()
		return errors.Join(err, service.UnmountIfIdle(in.workspace))
	}
	if len(effective.Withheld) > 0 {
		notify(fmt.Sprintf("%s has %s that would loosen the guard, left out until `guardfs trust`", policy.FileName, text.Count(len(effective.Withheld), "setting")))
	}
	in.warnOfIdleHook(filepath.Base(in.Args().First()))
	if file := client.UnguardedOutput(); file != "" {
		notify("your shell opened " + text.Quote(file) + " before guardfs started, so that redirect is not guarded; to guard it: guardfs run -- sh -c 'COMMAND > FILE'")
	}
	outcome, runErr := client.Run(in.Args().Slice(), in.dir, effective, watchdog.onlyWarn)
	died := errors.Is(runErr, service.ErrDaemonDied)
	if !died && outcome.Session.ID != "" {
		if err := in.summarizeSession(client, outcome.Session, effective); err != nil {
			notify("cannot summarise the session: " + err.Error())
		}
	}
	client.Close()
	if died {
		return exit{outcome.Status, fmt.Errorf("%w; what it changed until then is kept: see `guardfs log`, and %s for the cause", runErr, journal.LogPath)}
	}
	in.leaveMount(outcome, client.Status.Temporary)
	if outcome.Status == 0 && runErr == nil {
		return nil
	}
	return exit{outcome.Status, runErr}
}

// leaveMount unmounts a temporary mount, or says why it stays.
func (in *invocation) leaveMount(outcome service.Outcome, temporary bool) {
	const byItself = "it unmounts by itself afterwards"
	stays := func(why, next string) { notify("still mounted and guarded, " + why + "; " + next) }
	var busy *service.BusyError
	if survivors := describeProcesses(outcome.Survivors); temporary && outcome.SurvivorsInside {
		stays("held by "+survivors, byItself)
	} else if temporary && len(outcome.Survivors) > 0 {
		stays("since the command left "+survivors+" running", byItself+", or with `"+in.again("unmount")+"`")
	} else if err := service.UnmountIfIdle(in.workspace); errors.As(err, &busy) {
		stays("held by "+describeProcesses(busy.Holders), text.Either(busy.Lingers, byItself, "run `"+in.again("unmount")+"` when that is done"))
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
	for _, warning := range spaceWarnings(usage, effective) {
		notify(warning)
	}
	return err
}
