package restore

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/restore/internal/rewind"
)

// A loss is something that a step took, and that a restore puts back.
type loss struct {
	path       string
	file       *rewind.File
	mayReplace bool
	step       journal.StepID
}

func (l loss) attrsOnly() bool { return l.file.Source == nil }

func findLosses(j *replayer, request Request) ([]loss, error) {
	if request.Step != 0 {
		return findLossesOfStep(j, request)
	}
	var losses []loss
	for _, path := range request.Paths {
		found, err := newestLosses(j, path, request.Version)
		if err == nil && len(found) == 0 {
			found, err = lossByOtherName(j, path)
		}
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

// lossByOtherName finds the newest overwrite of a file under its other links.
// The kernel does not say through which of them a write came.
func lossByOtherName(j journal.Journal, path string) ([]loss, error) {
	stat, err := disk.StatPath(j.Root(), path)
	if err != nil || !stat.IsRegular() || stat.Links < 2 {
		return nil, nil
	}
	others, err := j.FindAlike([]disk.Stat{stat})
	var newest *journal.Change
	for _, other := range others {
		changes, err := j.History(journal.HistoryQuery{Path: other.Path, Only: journal.ContentLoss, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(changes) > 0 && changes[0].Before.ID.Is(stat.ID) && changes[0].Op != journal.OpDelete && (newest == nil || changes[0].Seq > newest.Seq) {
			newest = &changes[0]
		}
	}
	if newest == nil {
		return nil, err
	}
	return versionLoss(j, newest)
}

func findLossesOfStep(j *replayer, request Request) ([]loss, error) {
	step, err := journal.FindStep(j, request.Step)
	if err != nil {
		return nil, StepError(request.Step, err)
	}
	if step.State == journal.StatePurged {
		return nil, fmt.Errorf("step %d is PURGED: what it kept is gone; `guardfs log PATH` lists the versions that remain", step.ID)
	}
	replayed, err := j.replay(step)
	if err != nil {
		return nil, err
	}
	losses := replayed.losses()
	if len(request.Paths) == 0 && len(losses) > 0 {
		return losses, nil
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

// losses returns all that the step took, as it was before the step.
func (r *replay) losses() (losses []loss) {
	for _, d := range r.net {
		switch d.Effect {
		case journal.Deleted, journal.Overwritten, journal.Appended, journal.Altered:
			if d.Name != nil {
				losses = append(losses, loss{path: d.Path, file: d.Name.File, mayReplace: d.Effect != journal.Deleted, step: r.step.ID})
			}
		default:
		}
	}
	return losses
}

// newestLosses returns a file's newest version, or what the newest destructive
// step took from a folder. Attributes count only where no content was lost.
func newestLosses(j *replayer, path string, version uint64) ([]loss, error) {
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
			replayed, err := j.replay(step)
			if err != nil {
				return nil, err
			}
			losses := slices.DeleteFunc(replayed.losses(), func(l loss) bool { return !disk.Within(l.path, path) })
			if newest.Path == path && newest.Op == journal.OpDelete {
				return withAllDeleted(losses, replayed.tree.Deletes, newest), nil
			}
			if slices.ContainsFunc(losses, func(l loss) bool { return rank == journal.AttrsLoss || l.destroys(path) }) {
				return losses, nil
			}
			before = step.ID
		}
	}
	return nil, nil
}

// withAllDeleted adds what else was in a folder when it was deleted: what the
// same step had first made there or moved there, which its net changes leave out.
func withAllDeleted(losses []loss, deletes []*journal.Change, folder *journal.Change) []loss {
	isDir, files := map[string]bool{}, map[disk.ID]*rewind.File{}
	for _, l := range losses {
		isDir[l.path] = l.file.Type == unix.S_IFDIR
	}
	for _, change := range deletes {
		if change.Scratch() || change.Seq > folder.Seq || !disk.Within(change.Path, folder.Path) {
			continue
		}
		parent, _ := disk.Split(change.Path)
		// Newest first, a folder comes before what was in it.
		if _, known := isDir[change.Path]; known || change.Path != folder.Path && !isDir[parent] {
			continue
		}
		before := change.Before
		if files[before.ID] == nil {
			files[before.ID] = &rewind.File{Type: before.Type(), Was: before, Source: change}
		}
		isDir[change.Path] = before.IsDir()
		losses = append(losses, loss{path: change.Path, file: files[before.ID], step: change.Step})
	}
	return losses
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
	if change.Op == journal.OpAppend {
		step, err := journal.FindStep(j, change.Step)
		l.file.Unsure = step.Interrupted
		return []loss{l}, err
	}
	if l.mayReplace {
		return []loss{l}, nil
	}
	// Deleting a file and making it anew is how git, for one, overwrites it.
	later, err := j.History(journal.HistoryQuery{Path: change.Path, After: change.Seq, Limit: 1})
	l.mayReplace = len(later) > 0 && later[0].Step == change.Step
	return []loss{l}, err
}
