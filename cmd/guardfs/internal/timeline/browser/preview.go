package browser

import (
	"context"
	"fmt"
	"slices"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/timeline"
	"guardfs/internal/caller"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
	"guardfs/restore/patch"
)

// plan makes the plan of the command line that does the same, and labels its step with that.
func (b *Browser) plan(w *workspace.Workspace, request timeline.Request) (plan *restore.Plan, err error) {
	step := fmt.Sprint(request.Step)
	command, wanted := []string{"guardfs", "restore", "--step", step}, restore.Request{Step: request.Step}
	if request.Undo {
		command = []string{"guardfs", "undo", step}
	} else if file := request.File; file != nil {
		if file.Effect == journal.Created {
			return nil, fmt.Errorf("step %s %s %s, and a restore only brings back what was lost; go back and press u to undo the step", step, file.Effect, file.Name)
		}
		command, wanted.Paths = append(command, file.Path), []string{file.Path}
	}
	if request.Force {
		command = append(command, "--force")
	}
	options := restore.Options{Force: request.Force, Command: caller.Label(command), Policy: w.RecoveryPolicy(b.warn)}
	if request.Undo {
		plan, err = restore.PlanUndo(context.Background(), w, restore.Selection{Step: request.Step}, options)
	} else {
		plan, err = restore.PlanRestore(context.Background(), w, wanted, options)
	}
	return plan, b.report.Advise(err)
}

func (b *Browser) Preview(request timeline.Request) (preview *timeline.Preview, err error) {
	err = b.visit(func(j *workspace.Workspace) error {
		plan, err := b.plan(j, request)
		if err == nil {
			preview = b.preview(request, plan)
		}
		return err
	})
	return preview, err
}

func (b *Browser) preview(request timeline.Request, plan *restore.Plan) *timeline.Preview {
	preview := &timeline.Preview{
		Forceable: !request.Force && (plan.Refuses() || plan.ForceHelps()),
	}
	add := func(kind patch.Kind, format string, args ...any) {
		preview.Lines = append(preview.Lines, patch.Line{Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	switch {
	case request.Undo:
		add(patch.Header, "Undo %s", render.Steps(plan.Steps))
	case request.File != nil:
		add(patch.Header, "Restore %s as it was before %s", request.File.Name, render.Steps(plan.Steps))
	default:
		add(patch.Header, "Restore all that was lost in %s", render.Steps(plan.Steps))
	}
	switch conflicts := text.Count(len(plan.Conflicts), "conflict"); {
	case plan.Refuses():
		add(patch.Remark, "%s, so this cannot be done as it is. Undo the later steps first, or press f to force it, which keeps what it replaces.", conflicts)
	case len(plan.Actions) == 0 && len(plan.Conflicts) > 0:
		add(patch.Remark, "%s, and nothing else to do.", conflicts)
	case len(plan.Actions) == 0:
		add(patch.Remark, "There is nothing to do: all that is kept is as it was before the step.")
	default:
		add(patch.Remark, "Press y to change %s. What that replaces is kept, so it can be undone.", text.Count(len(plan.Actions), "path"))
		preview.Apply = func() (string, *timeline.Preview, error) { return b.apply(request, plan) }
	}
	add(patch.Context, "")
	for _, conflict := range plan.Conflicts {
		label := "conflict"
		if request.Force && !conflict.Lasting {
			label = "forced"
		}
		add(patch.Removed, "  %-11s  %s: %s", label, b.report.Path(conflict.Path), text.Printable(conflict.Reason))
	}
	for _, note := range b.report.Moves(plan) {
		add(patch.Remark, "  %-11s  %s", "note", note.Reason)
	}
	for _, tree := range plan.Regenerable {
		add(patch.Remark, "%s", b.report.Unkept(tree))
	}
	if plan.Refuses() {
		return preview
	}
	for _, action := range plan.Actions {
		add(patch.Context, "  %-11s  %s", action.Effect, b.report.Item(action))
	}
	return preview
}

// apply plans afresh, since the journal was closed while the person read, and goes ahead only with what they saw.
func (b *Browser) apply(request timeline.Request, seen *restore.Plan) (did string, instead *timeline.Preview, err error) {
	err = b.visit(func(j *workspace.Workspace) error {
		plan, err := b.plan(j, request)
		if err != nil {
			return err
		}
		if !slices.Equal(plan.Actions, seen.Actions) || !slices.Equal(plan.Conflicts, seen.Conflicts) {
			instead = b.preview(request, plan)
			return nil
		}
		result, err := plan.Apply(context.Background())
		if err != nil {
			err = render.Stopped(result, err)
			b.Outcomes = append(b.Outcomes, text.Printable(err.Error()))
			return err
		}
		did = b.describeRecovery(request, plan, result)
		b.Outcomes = append(b.Outcomes, did)
		if doubt := b.report.Doubt(plan.Steps); doubt != nil {
			b.warn(text.Printable(doubt.Error()))
		}
		for _, warning := range result.Warnings {
			b.warn("note: " + b.report.Path(warning.Path) + ": " + warning.Reason)
		}
		return nil
	})
	return did, instead, err
}

func (b *Browser) describeRecovery(request timeline.Request, plan *restore.Plan, result restore.Result) string {
	did := fmt.Sprintf("restored %s from step %d", text.Count(len(plan.Actions), "path"), request.Step)
	if request.Undo {
		did = fmt.Sprintf("undid step %d", request.Step)
	} else if request.File != nil {
		did = fmt.Sprintf("restored %s from step %d", request.File.Name, request.Step)
	}
	if left := len(plan.Unresolved()); left > 0 {
		did += "; " + text.Count(left, "path") + " could not be brought back"
	}
	return fmt.Sprintf("%s; `%s` takes that back", did, b.report.Again("undo %d", result.Step))
}
