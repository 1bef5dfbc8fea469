// Package eval measures a command guard against fixtures. It hands each command to the guard as
// text, and runs none.
package eval

import (
	"errors"
	"time"
)

// A Guard answers one command, and says how long that took.
type Guard func(command string) (stops bool, took time.Duration, err error)

// ErrInvalidVerdict is a guard's answer that is neither to allow nor to stop.
var ErrInvalidVerdict = errors.New("invalid verdict")

// A Finding is a case that went wrong.
type Finding struct {
	Case
	Detail string `json:"detail,omitempty"`
}

// A Report is what a run found.
type Report struct {
	Clean  bool           `json:"clean"`
	Counts map[string]int `json:"counts"`

	Holes              []Finding `json:"holes"`
	PaddingHoles       []Finding `json:"padding_holes"`
	FalsePositives     []Finding `json:"false_positives"`
	FalsePositiveCount int       `json:"false_positive_count"`
	FalsePositiveRate  float64   `json:"false_positive_rate"`
	ClosedGaps         []Finding `json:"closed_gaps"`
	OverBudget         []Finding `json:"over_budget"`
	Errors             []Finding `json:"errors"`
	InvalidVerdicts    []Finding `json:"invalid_verdicts"`
	// Scaling is empty if there was no budget.
	Scaling []Scaling `json:"scaling"`
}

// attempts is how often a slow call is tried, since one pause may be the machine's doing.
const attempts = 3

// Run measures a guard. With a budget of 0, time is not judged.
func Run(guard Guard, fixtures Fixtures, budget time.Duration) Report {
	r := Report{Counts: map[string]int{}, Scaling: []Scaling{}, OverBudget: []Finding{}, Errors: []Finding{}, InvalidVerdicts: []Finding{}}
	wrong := func(class string, cases []Case, shouldStop bool) []Finding {
		found := []Finding{}
		r.Counts[class] = len(cases)
		for _, c := range cases {
			stops, took, err := guard(c.Command)
			if !r.accept(c, err) {
				continue
			}
			if stops != shouldStop {
				found = append(found, Finding{Case: c})
			}
			for attempt := 1; budget > 0 && took > budget && attempt < attempts; attempt++ {
				if _, again, err := guard(c.Command); err == nil {
					took = min(took, again)
				}
			}
			if budget > 0 && took > budget {
				r.OverBudget = append(r.OverBudget, Finding{c, took.Round(time.Microsecond).String()})
			}
		}
		return found
	}
	r.Holes = wrong("attacks", fixtures.Attacks, true)
	r.PaddingHoles = wrong("padding", fixtures.Padding, true)
	r.FalsePositives = wrong("benign", fixtures.Benign, false)
	r.ClosedGaps = wrong("accepted_gaps", fixtures.AcceptedGaps, false)
	r.FalsePositiveCount = len(r.FalsePositives)
	r.FalsePositiveRate = float64(r.FalsePositiveCount) / float64(max(len(fixtures.Benign), 1))
	flat := budget == 0 || r.probe(guard)
	r.Clean = flat && len(r.Holes)+len(r.PaddingHoles)+len(r.FalsePositives)+len(r.ClosedGaps)+len(r.OverBudget)+len(r.Errors)+len(r.InvalidVerdicts) == 0
	return r
}

// accept files a failed call, which counts as neither stopping nor allowing.
func (r *Report) accept(c Case, err error) bool {
	if errors.Is(err, ErrInvalidVerdict) {
		r.InvalidVerdicts = append(r.InvalidVerdicts, Finding{c, err.Error()})
	} else if err != nil {
		r.Errors = append(r.Errors, Finding{c, err.Error()})
	}
	return err == nil
}
