package main

import (
	"fmt"
	"slices"

	"guardfs/journal"
	"guardfs/restore"
)

const whatDamageCosts = "the journal was damaged, so moves, new files, appends, changes of mode and empty folders may not be on record"

// incomplete returns the steps that damage to the journal may have cost records.
func incomplete(steps []journal.Step) []journal.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step journal.Step) bool { return !step.Incomplete })
}

// doubtAbout returns the end of a command that promises all of these steps, if they may not be whole.
func (in *invocation) doubtAbout(steps []journal.Step) error {
	doubtful := incomplete(steps)
	if len(doubtful) == 0 {
		return nil
	}
	return exit{exitConflict, fmt.Errorf("this may be incomplete: %s for %s; look over the result, and run `%s` to check that every kept file is on record",
		whatDamageCosts, describeSteps(doubtful), in.again("fsck"))}
}

// explainIncomplete only warns of a restore: that promises kept files, and a repair has found all of those.
func (in *invocation) explainIncomplete(plan *restore.Plan) error {
	doubt := in.doubtAbout(plan.Steps)
	if doubt == nil || plan.TakesBack() {
		return doubt
	}
	_ = in.out.Flush() // so that the two streams stay in order; main reports a failure
	notify("note: " + whatDamageCosts)
	return nil
}
