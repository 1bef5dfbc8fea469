package restore

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/restore/internal/plan"
	"guardfs/restore/internal/rewind"
)

// A Request says what to restore.
type Request struct {
	// Paths are files or folders, from the workspace root. With Step, none means all that it took.
	Paths []string
	// Step picks the paths as they were before that step, in place of their newest versions.
	Step journal.StepID
	// Version picks one version of one file by its number.
	Version uint64
	// Into is a folder of the workspace to restore below, in place of its root.
	Into string
	// Outside is an open folder outside the workspace to restore below. Nothing in it is ever replaced.
	Outside *int
}

// A NothingKeptError means that a path has no version to restore.
type NothingKeptError struct {
	Path string
	Step journal.StepID // if one was asked for
	// MovedBy is the change that moved the path away, if that is what became of it.
	MovedBy *journal.Change
	// Regenerable is the tree that it lay in, if that is why.
	Regenerable string
	Similar     []string
	// MayHaveExpired means that some steps are PURGED, and what they took is no longer known.
	MayHaveExpired bool
}

func (e *NothingKeptError) Error() string { return fmt.Sprintf("nothing is kept for %q", e.Path) }

// A loss is something that a step took, and that a restore puts back.
type loss struct {
	path       string
	file       *rewind.File
	mayReplace bool
	step       journal.StepID
}

func (l loss) attrsOnly() bool { return l.file.Source == nil }

// PlanRestore plans to bring versions back. The caller holds the journal's recovery lock.
func PlanRestore(j journal.Journal, request Request, options Options) (*Plan, error) {
	losses, err := findLosses(j, request)
	if err != nil {
		return nil, err
	}
	p, err := planLosses(j, losses, request, options)
	if err != nil {
		return nil, err
	}
	var ids []journal.StepID
	for _, l := range losses {
		if !slices.Contains(ids, l.step) {
			ids = append(ids, l.step)
		}
	}
	slices.Sort(ids)
	slices.Reverse(ids)
	if p.Steps, err = findSteps(j, ids); err != nil {
		return nil, err
	}
	p.takenBack = func() ([]journal.StepID, error) {
		if request.Into != "" {
			return nil, nil
		}
		return whollyRestored(j, p.Steps, len(losses))
	}
	return p, nil
}

func planLosses(j journal.Journal, losses []loss, request Request, options Options) (*Plan, error) {
	where := plan.Options{Journal: j, Root: j.Root()}
	if request.Outside != nil {
		where.Root, where.Outside = *request.Outside, true
	}
	p, err := newPlan(lossTree(losses, request), where, options)
	if err == nil {
		p.intent = journal.Intent{Kind: journal.KindRestore, Command: options.Command}
	}
	return p, err
}

// lossTree builds the tree in which the losses are back and nothing else differs.
func lossTree(losses []loss, request Request) *rewind.Tree {
	slices.SortStableFunc(losses, func(a, b loss) int { return rewind.ComparePaths(a.path, b.path) })
	losses = slices.CompactFunc(slices.Clone(losses), func(a, b loss) bool { return a.path == b.path })
	inPlace := request.Into == "" && request.Outside == nil
	tree, fresh := rewind.New(), map[*rewind.File]*rewind.File{}
	for _, l := range losses {
		file := fresh[l.file]
		if file == nil {
			old := l.file
			file = &rewind.File{Type: old.Type, Was: old.Was, Source: old.Source, Mtime: old.Mtime, Left: old.Left, Unsure: old.Unsure}
			if inPlace {
				file.Rewritten, file.Elsewhere = old.Rewritten, old.Elsewhere && !old.Rewritten
			}
			if file.Elsewhere {
				file.Last = old.Last
			}
			fresh[old] = file
		}
		if path := disk.Join(request.Into, l.path); !l.attrsOnly() {
			tree.Revive(path, file).MayReplace = l.mayReplace && inPlace
		} else if n := tree.At(path); inPlace && n != nil {
			n.Bind(file)
		}
	}
	return tree
}

func findLosses(j journal.Journal, request Request) ([]loss, error) {
	if request.Step != 0 {
		return findLossesOfStep(j, request)
	}
	var losses []loss
	for _, path := range request.Paths {
		found, err := newestLosses(j, path, request.Version)
		if err == nil && len(found) == 0 {
			err = NothingKept(j, path)
		}
		if err != nil {
			return nil, err
		}
		losses = append(losses, found...)
	}
	return losses, nil
}

func findLossesOfStep(j journal.Journal, request Request) ([]loss, error) {
	step, err := journal.FindStep(j, request.Step)
	if err != nil {
		return nil, StepError(request.Step, err)
	}
	if step.State == journal.StatePurged {
		return nil, fmt.Errorf("step %d is PURGED: what it kept is gone; `guardfs log PATH` lists the versions that remain", step.ID)
	}
	losses, err := stepLosses(j, step)
	if err != nil || len(request.Paths) == 0 && len(losses) > 0 {
		return losses, err
	}
	if len(request.Paths) == 0 {
		return nil, fmt.Errorf("step %d deleted and overwrote nothing; `guardfs undo %d` takes back what it made or moved", step.ID, step.ID)
	}
	for _, path := range request.Paths {
		if !slices.ContainsFunc(losses, func(l loss) bool { return disk.Within(l.path, path) }) {
			return nil, nothingKept(j, path, step.ID)
		}
	}
	return slices.DeleteFunc(losses, func(l loss) bool { return !withinAny(l.path, request.Paths) }), nil
}

// stepLosses returns all that a step took, as it was before the step.
func stepLosses(j journal.Journal, step journal.Step) (losses []loss, err error) {
	tree, err := rewind.Steps(j, []journal.Step{step})
	if err != nil {
		return nil, err
	}
	for _, d := range tree.Net() {
		switch d.Effect {
		case journal.Deleted, journal.Overwritten, journal.Appended, journal.Altered:
			if d.Name != nil {
				losses = append(losses, loss{path: d.Path, file: d.Name.File, mayReplace: d.Effect != journal.Deleted, step: step.ID})
			}
		default:
		}
	}
	return losses, nil
}

// newestLosses returns a file's newest version, or what the newest destructive
// step took from a folder. Attributes count only where no content was lost.
func newestLosses(j journal.Journal, path string, version uint64) ([]loss, error) {
	if version != 0 {
		changes, err := j.History(journal.HistoryQuery{Path: path, Before: version + 1, Limit: 1})
		if err == nil && (len(changes) == 0 || changes[0].Seq != version || changes[0].Path != path || !changes[0].Replaces()) {
			err = fmt.Errorf("%q has no version %d; `guardfs log PATH` lists them", path, version)
		}
		if err != nil {
			return nil, err
		}
		return versionLoss(j, &changes[0])
	}
	for _, rank := range []journal.Loss{journal.ContentLoss, journal.AttrsLoss} {
		for before := journal.Newest; ; {
			changes, err := j.History(journal.HistoryQuery{Path: path, Below: true, Only: rank, BeforeStep: before, Limit: 1})
			if err != nil {
				return nil, err
			}
			if len(changes) == 0 {
				break
			}
			newest := &changes[0]
			if newest.Path == path && !newest.Before.IsDir() && newest.Replaces() {
				return versionLoss(j, newest)
			}
			step, err := journal.FindStep(j, newest.Step)
			if err != nil {
				return nil, err
			}
			losses, err := stepLosses(j, step)
			losses = slices.DeleteFunc(losses, func(l loss) bool { return !disk.Within(l.path, path) })
			if err != nil || slices.ContainsFunc(losses, func(l loss) bool { return rank == journal.AttrsLoss || l.destroys(path) }) {
				return losses, err
			}
			before = step.ID
		}
	}
	return nil, nil
}

// destroys reports whether a person who names the folder could mean this loss.
// A growing log is none, and nor is git's rewriting of its own files.
func (l loss) destroys(folder string) bool {
	repository := gitFolder(l.path)
	gitAtWork := l.mayReplace && repository != "" && !disk.Within(folder, repository)
	return !l.attrsOnly() && !l.file.OnlyGrew && !gitAtWork
}

func versionLoss(j journal.Journal, change *journal.Change) ([]loss, error) {
	if change.Content == journal.Purged {
		return nil, fmt.Errorf("version %d of %q was purged; `guardfs log PATH` shows whether others remain", change.Seq, change.Path)
	}
	before := change.Before
	inPlace := change.Op == journal.OpOverwrite || change.Op == journal.OpAppend
	l := loss{path: change.Path, step: change.Step, mayReplace: change.Op != journal.OpDelete, file: &rewind.File{
		Type: before.Type(), Was: before, Source: change, Rewritten: inPlace,
		Elsewhere: before.Links > 1 && !before.IsDir(), Last: change, Left: &journal.Outcome{Stat: before.Stat},
	}}
	if l.mayReplace {
		return []loss{l}, nil
	}
	// Deleting a file and making it anew is how git, for one, overwrites it.
	later, err := j.History(journal.HistoryQuery{Path: change.Path, After: change.Seq, Limit: 1})
	l.mayReplace = len(later) > 0 && later[0].Step == change.Step
	return []loss{l}, err
}

// NothingKept returns the error for a path with no version: a [NothingKeptError], unless the journal fails.
func NothingKept(j journal.Journal, path string) error { return nothingKept(j, path, 0) }

func nothingKept(j journal.Journal, path string, step journal.StepID) error {
	e := &NothingKeptError{Path: path, Step: step}
	for at := path; at != "" && e.MovedBy == nil && e.Regenerable == ""; at, _ = disk.Split(at) {
		changes, err := j.History(journal.HistoryQuery{Path: at, Limit: 4})
		if err != nil {
			return err
		}
		if len(changes) > 0 && changes[0].Op == journal.OpRename && changes[0].From == at {
			e.MovedBy = &changes[0]
		} else if slices.ContainsFunc(changes, func(c journal.Change) bool { return c.Op == journal.OpDiscard }) {
			e.Regenerable = at
		}
	}
	usage, err := j.Usage()
	if err != nil {
		return err
	}
	e.MayHaveExpired = usage.Purged > 0
	similar, err := j.Similar(path)
	e.Similar = slices.DeleteFunc(similar, func(other string) bool { return other == path })
	if err != nil {
		return err
	}
	return e
}

// whollyRestored returns the steps whose losses are all back now.
func whollyRestored(j journal.Journal, steps []journal.Step, restored int) (ids []journal.StepID, err error) {
	for _, step := range steps {
		summary, err := SummaryOf(j, step)
		if err != nil {
			return nil, err
		}
		// Restoring one file of a huge step should not cost a look at all the others.
		if lost := summary.Tallies[journal.Deleted].Files + summary.Tallies[journal.Overwritten].Files; lost > 1000 && lost > 100*restored {
			continue
		}
		losses, err := stepLosses(j, step)
		if err != nil {
			return nil, err
		}
		rest, err := plan.New(lossTree(losses, Request{}), plan.Options{Journal: j, Root: j.Root()})
		if err != nil && !errors.Is(err, unix.EACCES) {
			return nil, err
		}
		if err == nil && len(losses) > 0 && len(rest.Actions)+len(rest.Conflicts) == 0 {
			ids = append(ids, step.ID)
		}
	}
	return ids, nil
}
