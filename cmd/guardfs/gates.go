package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/journal"
	"guardfs/policy"
)

// passGates runs the checkers, up to the first that objects. It returns the verdict as it then stands.
func passGates(v intercept.Verdict, gates []policy.Gate, dir string, run func(policy.Gate, string) gate.Result) (_ intercept.Verdict, records []journal.GateRecord) {
	for _, g := range gates {
		result := run(g, dir)
		records = append(records, result.GateRecord)
		checker := quote(filepath.Base(result.Checker))
		// The reason is stored, so whatever came from the checker goes with the advice.
		switch {
		case result.Failed:
			return intercept.Verdict{
				Decision: policy.Block, Code: policy.BlockGateFailed, Reason: "the check that must come first, " + checker + ", failed",
				Instead: fmt.Sprintf("Have the checker mended, or [gate] in the configuration: %s.", result.Cause),
			}, records
		case result.Findings > 0:
			return intercept.Verdict{
				Decision: policy.Block, Code: policy.BlockGateFindings, Reason: fmt.Sprintf("the check that must come first, %s, has %s", checker, count(result.Findings, "finding")),
				Instead: fmt.Sprintf("Put them right, and try again: %s.", cmp.Or(strings.Join(result.Places, ", "), "run the checker to see them")),
			}, records
		}
	}
	return v, records
}

// once runs each checker a single time, for a batch that changes nothing in between.
func once() func(policy.Gate, string) gate.Result {
	results := map[[2]string]gate.Result{}
	return func(g policy.Gate, dir string) gate.Result {
		key := [2]string{g.Folder, dir}
		if _, known := results[key]; !known {
			results[key] = gate.Run(g, dir)
		}
		return results[key]
	}
}
