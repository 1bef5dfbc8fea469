package enforce

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/intercept"
	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/layout"
	"guardfs/journal/versions"
	"guardfs/policy"
	"guardfs/restore"
)

// mayHaveOpenCalls spares the hook after a call from opening a store that holds nothing.
func (e Enforcer) mayHaveOpenCalls() bool {
	return e.Workspace != "" && (mounts.Above(e.Workspace) != "" || layout.MayHold(e.Workspace))
}

// endCalls closes the calls that the agent will not report on: those inside one call, or with "" all of a turn.
// It has nothing to say of a fault, since an agent takes any answer to these events for a reason to go on.
func (c *call) endCalls(within string) {
	// If the daemon is dead, the next call's hook mounts again, and can say so.
	if !c.mayHaveOpenCalls() || mounts.IsDead(c.Workspace) {
		return
	}
	w, err := workspace.Open(c.Workspace, journal.Options{}, func(string) {})
	if err != nil {
		return
	}
	defer w.Close()
	ending := journal.Ending{Conversation: c.id.Conversation, Subagent: c.id.Subagent, Within: within}
	if within == "" {
		ending.LatestCommand = disk.TimeOf(caller.LatestCommand(inheritedFrom(c.id)))
	}
	_ = w.EndCalls(ending)
}

// conclude ends a call's step. It returns what the caller should hear of it, which is usually nothing.
func (c *call) conclude(ctx context.Context, ended bool) (string, error) {
	if !c.mayHaveOpenCalls() {
		return "", nil
	}
	w, err := workspace.Open(c.Workspace, journal.Options{}, c.Notify)
	if err != nil {
		return "", err
	}
	defer w.Close()
	ids, err := w.Conclude(c.id.Key(), ended)
	if len(ids) > 0 && c.reachesPerson {
		c.takeNotices(w)
	}
	if err != nil || len(ids) == 0 || c.request.Command == "" {
		return "", err
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	var steps []journal.Step
	for _, id := range ids {
		// What the command has itself taken back is no loss.
		if step, err := journal.FindStep(w, id); err == nil && step.State == journal.StateRestorable {
			steps = append(steps, step)
		}
	}
	net, err := restore.Net(ctx, w, steps...)
	if err != nil {
		return "", err
	}
	losses := lossesIn(w, net, ids)
	if len(losses) == 0 {
		return "", nil
	}
	checker, err := intercept.New(intercept.Environment{Workspace: c.Workspace, Mounted: true, Policy: policy.Default()})
	if err != nil {
		return "", err
	}
	return c.describeSurprises(checker.Assess(c.request).Surprises(losses), steps), nil
}

// keptFiles has what files held before, and who had written that.
type keptFiles interface {
	journal.StepLister
	journal.Searcher
	OpenVersion(*journal.Change) (*versions.Version, error)
}

func lossesIn(j keptFiles, net []restore.Item, steps []journal.StepID) (losses []intercept.Loss) {
	for _, item := range net {
		if item.Type == unix.S_IFREG && item.Size > 0 && !item.ByTool && (item.Effect == journal.Deleted || item.Effect == journal.Overwritten) {
			losses = append(losses, intercept.Loss{
				Path: item.Path, Size: item.Size, Deleted: item.Effect == journal.Deleted,
				Recall: func() ([]byte, string) { return recall(j, item.Path, steps) },
			})
		}
	}
	return losses
}

// recall returns the start of a file as it was before some steps, and the command that had last changed it.
func recall(j keptFiles, path string, steps []journal.StepID) (content []byte, madeBy string) {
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
	if content, err = version.Start(min(first.Before.Size, intercept.RecallSize)); err != nil {
		return nil, madeBy
	}
	return content, madeBy
}

func (e Enforcer) describeSurprises(losses []intercept.Loss, steps []journal.Step) string {
	if len(losses) == 0 {
		return ""
	}
	const most = 5
	lines := []string{"guardfs: that command destroyed " + text.Count(len(losses), "file") + " that it did not name."}
	for _, effect := range []journal.Effect{journal.Deleted, journal.Overwritten} {
		var names []string
		for _, loss := range losses {
			if loss.Deleted == (effect == journal.Deleted) {
				names = append(names, e.showBriefly(loss.Path))
			}
		}
		if len(names) == 0 {
			continue
		}
		line := string(effect) + ": " + strings.Join(names[:min(len(names), most)], ", ")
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
func (e Enforcer) showBriefly(path string) string {
	const most = 150
	if len(path) > most {
		return "..." + text.Quote(path[len(path)-most:])
	}
	return text.Path(e.Dir, e.Workspace, path)
}
