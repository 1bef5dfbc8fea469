package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/intercept"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

// introduce tells an agent, as its conversation starts, what guards it.
func (e *enforcer) introduce() (string, error) {
	defer e.close()
	e.open(e.settles)
	env, err := e.environment()
	if e.journal != nil {
		e.journal.ExpireIfDue(0, env.Policy)
	}
	if err = cmp.Or(err, e.fault); err != nil {
		return "", err
	}
	const verbs = " `guardfs log` lists the steps, and `guardfs undo N` takes one back."
	switch {
	case e.workspace == "":
		return "This agent is not behind the guardfs mount, and is in no project, so nothing that it deletes or overwrites can be undone.", nil
	case env.Mounted:
		return "This agent is behind the guardfs mount: whatever any command deletes or overwrites in " + text.Quote(e.workspace) +
			" is kept, and nothing outside it is." + verbs, nil
	case e.state().Mounted:
		return "This agent is not behind the guardfs mount: it was in the folder before the mount was made. Only the files that a command or " +
			"an edit names are kept, not what a script or a build destroys. The person can restart it with `guardfs run`." + verbs, nil
	}
	return "This agent is not behind the guardfs mount. Only the files that a command or an edit names are kept, not what a script " +
		"or a build destroys. The person can restart it with `guardfs run`." + verbs, nil
}

// conclude ends a call's step. It returns what the caller should hear of it, which is usually nothing.
func (e *enforcer) conclude(ended bool) (string, error) {
	if e.workspace == "" || mounts.Above(e.workspace) == "" && !journal.MayHold(e.workspace) {
		return "", nil
	}
	defer e.close()
	if e.journal, e.fault = workspace.Open(e.workspace, journal.Options{}, notify); e.fault != nil {
		return "", e.fault
	}
	ids, err := e.journal.Conclude(e.call.Key(), ended)
	if err != nil || len(ids) == 0 || e.request.Command == "" {
		return "", err
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	var steps []journal.Step
	for _, id := range ids {
		// What the command has itself taken back is no loss.
		if step, err := journal.FindStep(e.journal, id); err == nil && step.State == journal.StateRestorable {
			steps = append(steps, step)
		}
	}
	net, err := restore.Net(e.journal, steps...)
	if err != nil {
		return "", err
	}
	losses := e.lossesIn(net, ids)
	if len(losses) == 0 {
		return "", nil
	}
	checker, err := intercept.New(intercept.Environment{Workspace: e.workspace, Mounted: true, Policy: policy.Default()})
	if err != nil {
		return "", err
	}
	return e.describeSurprises(checker.Assess(e.request).Surprises(losses), steps), nil
}

func (e *enforcer) lossesIn(net []restore.Item, steps []journal.StepID) (losses []intercept.Loss) {
	for _, item := range net {
		if item.Type == unix.S_IFREG && item.Size > 0 && !item.ByTool && (item.Effect == journal.Deleted || item.Effect == journal.Overwritten) {
			losses = append(losses, intercept.Loss{
				Path: item.Path, Size: item.Size, Deleted: item.Effect == journal.Deleted,
				Recall: func() ([]byte, string) { return recall(e.journal, item.Path, steps) },
			})
		}
	}
	return losses
}

// recall returns the start of a file as it was before some steps, and the command that had last changed it.
func recall(j journal.Journal, path string, steps []journal.StepID) (content []byte, madeBy string) {
	changes, _ := j.History(journal.HistoryQuery{Path: path, Limit: 32})
	var first *journal.Change
	for i, change := range changes {
		if change.Step < steps[0] {
			step, _ := journal.FindStep(j, change.Step)
			madeBy = step.Command
			break
		}
		if change.Content == journal.Kept && change.Path == path && slices.Contains(steps, change.Step) {
			first = &changes[i]
		}
	}
	if first == nil {
		return nil, madeBy
	}
	version, err := j.OpenVersion(first)
	if err != nil {
		return nil, madeBy
	}
	defer version.Close()
	if content = make([]byte, min(first.Before.Size, intercept.RecallSize)); version.ReadFull(content, 0) != nil {
		return nil, madeBy
	}
	return content, madeBy
}

func (e *enforcer) describeSurprises(losses []intercept.Loss, steps []journal.Step) string {
	if len(losses) == 0 {
		return ""
	}
	const most = 5
	lines := []string{"guardfs: that command destroyed " + text.Count(len(losses), "file") + " that it did not name."}
	for _, effect := range []journal.Effect{journal.Deleted, journal.Overwritten} {
		var names []string
		for _, loss := range losses {
			if loss.Deleted == (effect == journal.Deleted) {
				names = append(names, loss.Path)
			}
		}
		if len(names) == 0 {
			continue
		}
		line := string(effect) + ": " + strings.Join(convert(names[:min(len(names), most)], e.showBriefly), ", ")
		if len(names) > most {
			line += fmt.Sprintf(" and %d more", len(names)-most)
		}
		lines = append(lines, line)
	}
	var undos []string
	for _, step := range slices.Backward(steps) {
		undos = append(undos, fmt.Sprintf("guardfs undo %d", step.ID))
	}
	return strings.Join(append(lines, fmt.Sprintf("If that was not meant, `%s` takes the whole command back, and `guardfs restore PATH` one file.",
		strings.Join(undos, " && "))), "\n")
}

// showBriefly keeps an answer within what the agents pass on.
func (e *enforcer) showBriefly(path string) string {
	const most = 150
	if len(path) > most {
		return "..." + text.Quote(path[len(path)-most:])
	}
	return e.place().Path(path)
}
