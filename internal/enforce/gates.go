package enforce

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/internal/text"
	"guardfs/policy"
)

// passGates runs the checkers, up to the first that objects. It returns the verdict as it then stands.
func passGates(v intercept.Verdict, gates []policy.Gate, dir string, run func(policy.Gate, string) gate.Result) (_ intercept.Verdict, records []policy.GateRecord) {
	for _, g := range gates {
		result := run(g, dir)
		records = append(records, result.GateRecord)
		checker := text.Quote(filepath.Base(result.Checker))
		// The reason is stored, so whatever came from the checker goes with the advice.
		switch {
		case result.Failed:
			return intercept.Verdict{
				Decision: policy.Block, Code: policy.BlockGateFailed, Reason: "the check that must come first, " + checker + ", failed",
				Instead: fmt.Sprintf("Have the checker mended, or [gate] in the configuration: %s.", result.Cause),
			}, records
		case result.Findings > 0:
			return intercept.Verdict{
				Decision: policy.Block, Code: policy.BlockGateFindings, Reason: fmt.Sprintf("the check that must come first, %s, has %s", checker, text.Count(result.Findings, "finding")),
				Instead: fmt.Sprintf("Put them right, and try again: %s.", cmp.Or(strings.Join(result.Places, ", "), "run the checker to see them")),
			}, records
		}
	}
	return v, records
}
