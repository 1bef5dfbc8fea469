package restore

import (
	"fmt"

	"guardfs/journal"
	"guardfs/restore/internal/locate"
)

// beforePassing returns the change whose version a person means, if a file's newest is only a stage of what its step
// did to it: a passing state, or the file that the step had emptied. It returns nil if that is not so, or the other is not kept.
func (s *search) beforePassing(newest *journal.Change, path string) (*journal.Change, error) {
	found := locate.FoundBy(newest, path)
	takesFile := newest.Op == journal.OpDelete || newest.Op == journal.OpRename
	if found == nil || !found.IsRegular() || !passes(newest) && (found.Size > 0 || !takesFile) || newest.Passing && newest.Path != path {
		return nil, nil
	}
	for change := newest; ; {
		var err error
		switch change, err = locate.Previous(s, path, change.Seq); {
		case err != nil, change == nil, change.Step != newest.Step, change.Op != journal.OpOverwrite, change.Before.ID != found.ID:
			return nil, err
		case passes(change) || change.Before.Size == 0:
		case change.Content == journal.Kept:
			return change, nil
		default:
			return nil, nil
		}
	}
}

// passes is false of the last save before a file was left empty, however briefly that was there.
func passes(change *journal.Change) bool {
	return change.Passing && (change.Op != journal.OpOverwrite || change.After == nil || change.After.Size > 0)
}

// lossBeforePassing returns the version of meant, which [search.beforePassing] has put in place of the newest.
func (f *finder) lossBeforePassing(meant, newest *journal.Change, path string) ([]loss, error) {
	losses, err := versionLoss(f, meant)
	if err != nil {
		return nil, err
	}
	if newest.Op == journal.OpDelete || newest.Path != path {
		later, err := locate.Next(f, path, newest.Seq)
		if err != nil {
			return nil, err
		}
		losses[0].mayReplace = later != nil && later.Step == newest.Step
	}
	if newest.Passing {
		f.notes = append(f.notes, Conflict{Path: path, Reason: fmt.Sprintf(
			"step %d wrote it more than once, and this is from before that; --version %d gives the last version in between", newest.Step, newest.Seq)})
	}
	return losses, f.checkNewest(losses[0])
}
