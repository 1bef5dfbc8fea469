package restore

import (
	"golang.org/x/sys/unix"

	"guardfs/restore/internal/repository"
)

// addMerge makes what an undo does to repositories by their meaning a part of the plan.
func (p *Plan) addMerge(merge *repository.Merge) {
	p.merge = merge
	for _, write := range merge.Writes {
		item := Item{Effect: Restored, Path: write.Path, Type: unix.S_IFREG, Size: int64(len(write.Content))}
		if write.Content == nil {
			item.Effect = Removed
		}
		p.Actions = append(p.Actions, item)
	}
	if len(merge.Writes) > 0 {
		SortByPath(p.Actions)
	}
	// These come first, since a long list is cut short.
	p.Conflicts = append(remarks(merge.Conflicts), p.Conflicts...)
}

func remarks(found []repository.Remark) (converted []Conflict) {
	for _, remark := range found {
		converted = append(converted, Conflict{Path: remark.Path, Reason: remark.Reason, Lasting: true})
	}
	return converted
}

// LeavesPartOfRepository reports whether something that the steps did with git stays done.
func (p *Plan) LeavesPartOfRepository() bool { return p.merge != nil && len(p.merge.Conflicts) > 0 }
