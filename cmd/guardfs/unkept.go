package main

import (
	"fmt"
	"strings"

	"guardfs/restore"
)

// printUnkept names the regenerable trees that a recovery does not put back as they were.
func (in *invocation) printUnkept(plan *restore.Plan) {
	const most = 5
	for _, tree := range plan.Regenerable[:min(len(plan.Regenerable), most)] {
		fmt.Fprintln(in.out, in.describeUnkept(tree))
	}
	if more := len(plan.Regenerable) - most; more > 0 {
		fmt.Fprintf(in.out, "  and %d more; --json lists them all\n", more)
	}
}

// explainMissing is the end of a recovery that had nothing else in its way.
func (in *invocation) explainMissing(plan *restore.Plan) error {
	if len(plan.Missing) == 0 {
		return nil
	}
	const most = 3
	names := strings.Join(convert(plan.Missing[:min(len(plan.Missing), most)], func(tree string) string { return in.show(tree + "/") }), ", ")
	if more := len(plan.Missing) - most; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	return exit{exitConflict, fmt.Errorf("files in %s cannot be brought back: they count as regenerable, and were not kept or have expired; "+
		"have the tool that made them install or build afresh", names)}
}
