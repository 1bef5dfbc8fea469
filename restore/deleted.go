package restore

import (
	"iter"

	"guardfs/journal"
	"guardfs/journal/disk"
)

// A Deletion is the newest delete of a file that is kept, and has not come back.
type Deletion struct {
	Step   journal.Step
	Change *journal.Change
	// Replaced means that another file has since been put at its path.
	Replaced bool
}

// Deletions yields the deleted files at or below the query's path that match its pattern, newest first.
func Deletions(j journal.Journal, query journal.HistoryQuery) iter.Seq2[Deletion, error] {
	query.Below, query.Deleted, query.Only = true, true, journal.ContentLoss
	return func(yield func(Deletion, error) bool) {
		search := deletionSearch{Journal: j, steps: map[journal.StepID]journal.Step{}, folders: map[string]bool{}}
		met := map[string]bool{}
		asksForGit := belongsToGit(query.Path) || query.Pattern != ""
		for change, err := range journal.AllHistory(j, query) {
			if err != nil {
				yield(Deletion{}, err)
				return
			}
			if met[change.Path] || change.Op != journal.OpDelete || change.Content == journal.Purged || change.Content == journal.Lost {
				continue
			}
			// What git deletes from a repository that is still there is its own business.
			if repository := gitFolder(change.Path); repository != "" && !asksForGit && search.hasFolder(repository) {
				continue
			}
			met[change.Path] = true
			deletion, missing, err := search.judge(&change)
			if (missing || err != nil) && (!yield(deletion, err) || err != nil) {
				return
			}
		}
	}
}

// A deletionSearch remembers what many files share.
type deletionSearch struct {
	journal.Journal
	steps   map[journal.StepID]journal.Step
	folders map[string]bool
}

func (s deletionSearch) step(id journal.StepID) (step journal.Step, err error) {
	step, known := s.steps[id]
	if !known {
		step, err = journal.FindStep(s, id)
		s.steps[id] = step
	}
	return step, err
}

func (s deletionSearch) hasFolder(path string) bool {
	there, known := s.folders[path]
	if !known {
		_, err := disk.StatPath(s.Root(), path)
		there = path == "" || !disk.Absent(err)
		s.folders[path] = there
	}
	return there
}

// judge reports whether what a change deleted is still missing.
func (s deletionSearch) judge(change *journal.Change) (deletion Deletion, missing bool, err error) {
	deletion.Change = change
	if deletion.Step, err = s.step(change.Step); err != nil || deletion.Step.State == journal.StatePurged {
		return deletion, false, err
	}
	if dir, _ := disk.Split(change.Path); !s.hasFolder(dir) {
		return deletion, true, nil
	}
	now, err := disk.StatPath(s.Root(), change.Path)
	if err != nil || now.SameContent(&change.Before.Stat) {
		return deletion, err != nil, nil
	}
	deletion.Replaced = true
	later, err := s.History(journal.HistoryQuery{Path: change.Path, After: change.Seq, Limit: 1})
	if err != nil || len(later) == 0 {
		return deletion, true, err
	}
	// To make it anew in the same step is to overwrite it, and what a recovery put there is the file itself.
	next, err := s.step(later[0].Step)
	return deletion, next.ID != change.Step && !next.Kind.Recovers(), err
}
