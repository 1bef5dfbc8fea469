package main

import (
	"cmp"
	"context"
	"errors"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/database"
)

// A planner is what undo, redo and restore differ in.
type planner func(context.Context, restore.Journal, restore.Options) (*restore.Plan, error)

// recover plans, applies unless told or obliged not to, and reports.
func (in *invocation) recover(planWith planner) error {
	return in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error {
		meter := render.StartMeter(w, "planning")
		defer meter.Stop()
		options := restore.Options{Force: in.Bool("force"), Command: ownCommandLine(), Policy: w.RecoveryPolicy(notify), Progress: meter.Applied}
		plan, err := planWith(in.Context.Context, meter, options)
		report := in.report() // only now, since `restore --to` moves the place
		if errors.As(err, new(*database.Error)) {
			return needsPerson(report.Advise(err))
		} else if err != nil {
			return report.Advise(err)
		}
		var result restore.Result
		applies := !in.Bool("dry-run") && !plan.Refuses()
		if applies {
			if result, err = plan.Apply(in.Context.Context); err != nil {
				return render.Stopped(result, err)
			}
		}
		meter.Stop()
		if err = report.Recovery(plan, result, applies); !report.AsJSON && !plan.Refuses() {
			in.remindIfAdrift()
		}
		return cmp.Or(err, needsPerson(report.Shortfall(plan)))
	})
}

func (in *invocation) remindIfAdrift() {
	if in.adrift && statError(in.dir) == nil {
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
