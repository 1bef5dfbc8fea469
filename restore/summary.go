package restore

import (
	"context"
	"slices"

	"guardfs/journal"
)

// SummaryOf returns a step's summary, and has the journal remember it.
func SummaryOf(ctx context.Context, j Reader, step journal.Step) (journal.Summary, error) {
	return (&replayer{ctx: ctx, Reader: j}).summary(step)
}

// SummarizeSession returns the steps that undoing a session would reverse, and what they come to.
// What was undone inside the session is no news, and not to be taken back.
func SummarizeSession(ctx context.Context, j Reader, session journal.Session) (steps []journal.Step, summary journal.Summary, err error) {
	steps, err = sessionSteps(j, session)
	if steps = slices.DeleteFunc(steps, leftBySessionUndo); err != nil || len(steps) == 0 {
		return nil, summary, err
	}
	net, err := Net(ctx, j, steps...)
	if summary = Summarize(net); err == nil && len(steps) == 1 && steps[0].State != journal.StatePurged {
		_ = j.Summarize(steps[0].ID, steps[0].Revision, summary) // it spares the next log the same work
	}
	return steps, summary, err
}

// Summarize counts sorted items by effect, and names the few files or folders that they come down to.
func Summarize(sorted []Item) journal.Summary {
	const most = 4
	tallies := map[journal.Effect]journal.Tally{}
	for effect, folding := range Fold(sorted, most) {
		tally, sum := journal.Tally{More: folding.More}, folding.Rest
		for _, group := range folding.Groups {
			sum.add(group)
			if tally.Samples = append(tally.Samples, group.Path); group.Item == nil {
				tally.Partial = append(tally.Partial, group.Path)
			}
		}
		tally.Files, tally.Folders, tally.Bytes = sum.Files, sum.Folders, sum.Bytes
		tallies[effect] = tally
	}
	return journal.Summary{Tallies: tallies}
}

// Destructive reports whether a step deleted or overwrote something. A recovery
// does not count, and nor does git's rewriting of its own files at every commit.
func Destructive(step journal.Step, summary journal.Summary) bool {
	if step.Kind.Recovers() {
		return false
	}
	_, deletes := summary.Tallies[journal.Deleted]
	return deletes || slices.ContainsFunc(summary.Tallies[journal.Overwritten].Samples, func(path string) bool { return gitFolder(path) == "" })
}

// Listed reports whether a step is worth a line in the log: it is not housekeeping, and it did something.
func Listed(step journal.Step, summary journal.Summary) bool {
	return step.Kind != journal.KindHousekeeping &&
		(len(summary.Tallies) > 0 || step.Kind.Recovers() || step.Incomplete || step.State == journal.StatePurged && step.Summary == nil)
}

// Reversible reports whether a summary has anything in it for an undo to answer for.
func Reversible(summary journal.Summary) bool {
	for effect := range summary.Tallies {
		if effect != journal.Temporary && effect != journal.Refused && effect != journal.Held {
			return true
		}
	}
	return false
}
