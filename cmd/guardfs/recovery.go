package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

// A recovery is what undo, redo and restore differ in.
type recovery struct {
	plan func(journal.Journal, restore.Options) (*restore.Plan, error)
	// did and would introduce the steps in the report.
	did, would string
}

// recover plans, applies unless told or obliged not to, and reports.
func (in *invocation) recover(r recovery) error {
	return in.withWorkspace(journal.Options{}, func(j *workspace.Workspace) error {
		progress := render.StartMeter(j, "planning")
		defer progress.Stop()
		plan, err := in.planRecovery(j, follow(progress, r), restore.Options{Force: in.Bool("force"), Command: ownCommandLine()}, notify)
		if err != nil {
			return err
		}
		var result restore.Result
		applies := !in.Bool("dry-run") && !plan.Refuses()
		if applies {
			if result, err = plan.Apply(); err != nil {
				return explainFailure(result, err)
			}
		}
		progress.Stop()
		result.Warnings = append(result.Warnings, in.notesOnMoves(plan)...)
		if in.wantsJSON() {
			err = in.out.JSON(recoveryToJSON(plan, result, applies))
		} else {
			in.printRecovery(r, plan, result)
		}
		doubt := in.explainIncomplete(plan)
		if err != nil || len(plan.Unresolved()) == 0 {
			return cmp.Or(err, doubt)
		}
		return in.explainConflicts(plan)
	})
}

// planRecovery plans under the policy that holds, and shuts other recoveries out until the journal is closed.
func (in *invocation) planRecovery(j *workspace.Workspace, r recovery, options restore.Options, warn func(string)) (plan *restore.Plan, err error) {
	if options.Policy, err = j.Policy(); err != nil {
		// The file may be the very thing that needs to be brought back.
		warn(err.Error() + "; going on with the default policy")
		options.Policy = policy.Default()
	}
	if err := j.LockRecovery(); err != nil {
		return nil, err
	}
	plan, err = r.plan(j, options)
	return plan, in.explainNothingKept(err)
}

func explainFailure(result restore.Result, err error) error {
	if result.Step == 0 {
		return err
	}
	remedy := "remove the cause"
	if errors.Is(err, unix.ENOSPC) {
		remedy = "free some space (see `guardfs status`)"
	}
	return fmt.Errorf("stopped at %w; nothing is lost: %s and run the same command again to finish, or `guardfs undo %d` to go back", err, remedy, result.Step)
}

func (in *invocation) printRecovery(r recovery, plan *restore.Plan, result restore.Result) {
	if plan.Refuses() {
		return
	}
	steps := describeSteps(plan.Steps)
	if len(plan.Regenerable) > 0 && len(plan.Unresolved()) > 0 || plan.LeavesPartOfRepository() {
		steps = "part of " + steps
	} else if len(incomplete(plan.Steps)) > 0 {
		steps = "what is on record of " + steps
	}
	switch {
	case len(plan.Actions) == 0 && len(plan.Unresolved()) > 0:
	case len(plan.Actions) == 0 && len(plan.Regenerable) == 0:
		fmt.Fprintf(in.out, "nothing to do: it is all as it was before %s\n", steps)
	case in.Bool("dry-run"):
		fmt.Fprintf(in.out, "%s %s\n", r.would, steps)
		in.out.Items(in.place(), plan.Actions, in.Bool("all"))
	default:
		fmt.Fprintf(in.out, "%s %s\n", r.did, steps)
		in.out.Summary(in.place(), "  ", restore.Summarize(plan.Actions))
	}
	in.printUnkept(plan)
	in.listConflicts("note", result.Warnings)
	in.remindIfAdrift()
}

// printUnkept names the regenerable trees that a recovery does not put back as they were.
func (in *invocation) printUnkept(plan *restore.Plan) {
	const most = 5
	for _, tree := range plan.Regenerable[:min(len(plan.Regenerable), most)] {
		fmt.Fprintln(in.out, in.describeUnkept(tree))
	}
	if more := len(plan.Regenerable) - most; more > 0 {
		fmt.Fprintf(in.out, "  and %d more; --json lists them all\n", more)
	}
}

func (in *invocation) describeUnkept(tree string) string {
	return fmt.Sprintf("  %-*s  %s  (regenerable: run the tool that made it)", render.EffectColumns, "not kept", in.place().Path(tree+"/"))
}

func (in *invocation) remindIfAdrift() {
	if in.adrift && statError(in.dir) == nil {
		notify("your shell is still in the folder that was deleted; `cd \"$PWD\"` enters the one that is back")
	}
}

func describeSteps(steps []journal.Step) string {
	if len(steps) == 1 {
		return fmt.Sprintf("step %d: %s", steps[0].ID, text.OneLine(steps[0].Command))
	}
	if len(steps) > 8 {
		return fmt.Sprintf("%d steps, from %d to %d", len(steps), steps[len(steps)-1].ID, steps[0].ID)
	}
	return "steps " + strings.Join(convert(steps, func(step journal.Step) string { return strconv.FormatUint(uint64(step.ID), 10) }), ", ")
}

func (in *invocation) listConflicts(label string, conflicts []restore.Conflict) {
	const most = 20
	_ = in.out.Flush() // so that the two streams stay in order; main reports a failure
	for _, conflict := range conflicts[:min(len(conflicts), most)] {
		notify(fmt.Sprintf("%s: %s: %s", label, in.place().Path(conflict.Path), conflict.Reason))
	}
	if len(conflicts) > most {
		notify(fmt.Sprintf("and %d more; --json lists them all", len(conflicts)-most))
	}
}

func (in *invocation) explainConflicts(plan *restore.Plan) error {
	unresolved := plan.Unresolved()
	in.listConflicts("conflict", unresolved)
	forceHelps := yieldsToForce(unresolved)
	message := text.Count(len(unresolved), "path") + " could not be brought back in full"
	switch {
	case plan.Refuses() && forceHelps:
		message = "nothing was changed; undo the later steps first, or pass --force, which keeps what it replaces"
	case plan.Refuses():
		message = "nothing was changed; pass --force to take back all the rest"
	case forceHelps:
		message += "; pass --force, which keeps what it replaces, or --to DIR"
	}
	return exit{exitConflict, errors.New(message)}
}

func yieldsToForce(conflicts []restore.Conflict) bool {
	return slices.ContainsFunc(conflicts, func(c restore.Conflict) bool { return !c.Lasting })
}

type recoveryJSON struct {
	Applied     bool              `json:"applied"`
	Step        journal.StepID    `json:"step,omitempty"`
	Steps       []journal.StepID  `json:"steps"`
	Changes     []render.ItemJSON `json:"changes"`
	Conflicts   []conflictJSON    `json:"conflicts"`
	Warnings    []conflictJSON    `json:"warnings"`
	Regenerable []render.PathJSON `json:"regenerable"`
}

type conflictJSON struct {
	render.PathJSON
	Reason string `json:"reason"`
}

func recoveryToJSON(plan *restore.Plan, result restore.Result, applied bool) recoveryJSON {
	toJSON := func(conflict restore.Conflict) conflictJSON {
		return conflictJSON{render.PathToJSON(conflict.Path), conflict.Reason}
	}
	return recoveryJSON{
		Applied: applied, Step: result.Step,
		Steps:     convert(plan.Steps, func(step journal.Step) journal.StepID { return step.ID }),
		Changes:   convert(plan.Actions, render.ItemToJSON),
		Conflicts: convert(plan.Unresolved(), toJSON), Warnings: convert(result.Warnings, toJSON),
		Regenerable: convert(plan.Regenerable, render.PathToJSON),
	}
}

// follow returns a recovery that is planned through m, and tells m how far it has been applied.
func follow(m *render.Meter, r recovery) recovery {
	plan := r.plan
	r.plan = func(_ journal.Journal, options restore.Options) (*restore.Plan, error) {
		p, err := plan(m, options)
		if err != nil {
			return nil, err
		}
		p.Progress = m.Applied
		return p, nil
	}
	return r
}
