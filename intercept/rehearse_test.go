package intercept

import (
	"sync"
	"testing"
)

// A rehearsal shares the rules and the models with the check that runs beside it.
func TestRehearsingChangesNoVerdict(t *testing.T) {
	checker := testChecker(t, testEnvironment())
	var rehearsals sync.WaitGroup
	defer rehearsals.Wait()
	for _, r := range checker.Rules() {
		for _, command := range append(r.Stops, r.Passes...) {
			alone := checker.Check(command, testWorkspace)
			rehearsals.Go(func() { Rehearse(command) })
			if beside := checker.Check(command, testWorkspace); beside != alone {
				t.Errorf("%q gets %+v beside a rehearsal, and %+v alone", command, beside, alone)
			}
		}
	}
}
