package render

import (
	"fmt"

	"guardfs/internal/enforce"
	"guardfs/journal"
	"guardfs/restore"
)

type removalJSON struct {
	Step    journal.StepID `json:"step,omitempty"`
	Applied bool           `json:"applied"`
	Changes []ItemJSON     `json:"changes"`
}

// Removal says what `guardfs rm` took, or would take.
func (r Report) Removal(removal enforce.Removal) error {
	if r.AsJSON {
		return r.JSON(removalJSON{removal.Step, removal.Applied, Each(removal.Items, ItemToJSON)})
	}
	restore.SortByPath(removal.Items)
	if !removal.Applied && len(removal.Items) > 0 {
		fmt.Fprintln(r, "would remove")
		r.items(removal.Items)
		return nil
	}
	summary := restore.Summarize(removal.Items)
	r.Summary(r.Place, "", summary)
	if _, kept := summary.Tallies[journal.Deleted]; kept {
		fmt.Fprintf(r, "to take it back: %s\n", r.Again("undo %d", removal.Step))
	}
	return nil
}
