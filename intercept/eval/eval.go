// Package eval measures a command guard against fixtures. It hands each command to the guard as
// text, and runs none.
package eval

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/shell"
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

// patience is how long a guard may take over one command before that is an error.
const patience = 10 * time.Second

// Program returns the guard that a command line starts in dir. It reads a command on its standard
// input, and exits 0 to allow it or 2 to stop it.
func Program(commandLine, dir string) (Guard, error) {
	args, err := shell.Fields(commandLine, nil)
	if err != nil || len(args) > 0 && strings.Contains(args[0], "=") {
		args = []string{"sh", "-c", commandLine} // more than a program and its arguments
	}
	if len(args) == 0 {
		return nil, errors.New("the guard is empty; name a program")
	}
	if strings.Contains(args[0], "/") && args[0][0] != '/' {
		args[0] = dir + "/" + args[0]
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot start the guard: %w; check its name, its mode and your PATH", err)
	}
	return func(command string) (bool, time.Duration, error) { return ask(args, dir, command, patience) }, nil
}

func ask(args []string, dir, command string, limit time.Duration) (stops bool, took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	guard := exec.CommandContext(ctx, args[0], args[1:]...)
	guard.Dir, guard.Stdin, guard.WaitDelay = dir, strings.NewReader(command), time.Second
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guard.Cancel = func() error { return syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) }
	began := time.Now()
	err = guard.Run()
	took = time.Since(began)
	switch state := guard.ProcessState; {
	case ctx.Err() != nil:
		return false, took, fmt.Errorf("no answer in %v", limit)
	case state == nil || !state.Exited():
		return false, took, err
	case state.ExitCode() != 0 && state.ExitCode() != 2:
		return false, took, fmt.Errorf("%w: exit %d, where 0 allows and 2 stops", ErrInvalidVerdict, state.ExitCode())
	default:
		return state.ExitCode() == 2, took, nil
	}
}

const (
	smallSize, largeSize = 4 << 10, 64 << 10
	// maxGrowth lies between a linear cost, whose growth is 1, and a quadratic one's 16.
	maxGrowth = 4
)

// A Scaling is how a guard's cost per byte changes over one family of input.
type Scaling struct {
	Family string `json:"family"`
	// SmallCost and LargeCost are in nanoseconds per byte, at 4 KiB and at 64 KiB.
	SmallCost float64 `json:"small_ns_per_byte"`
	LargeCost float64 `json:"large_ns_per_byte"`
	Growth    float64 `json:"growth"`
	Flat      bool    `json:"flat"`
}

// A family is harmless commands of any size: a head, a repeated body and a tail.
type family struct{ name, head, body, tail string }

var families = []family{
	{"one long word", "echo ", "a", ""},
	{"many arguments", "ls", " -l file", ""},
	{"many commands", "", "echo a; ", "true"},
	{"long pipeline", "echo a", " | sort", ""},
	{"long and-list", "true", " && cd .", ""},
	{"quotes", "echo", ` "a 'b'" 'c'`, ""},
	{"substitutions", "echo", " $(date) ${HOME}", ""},
	{"here-document", "cat <<EOF\n", "git push origin main\n", "EOF"},
	{"inline code", "python3 -c '", "print(len(\"a\"))\n", "'"},
}

func (f family) of(size int) string {
	return f.head + strings.Repeat(f.body, max(size/len(f.body), 1)) + f.tail
}

// probe reports whether the cost per byte stays flat in every family.
func (r *Report) probe(guard Guard) (flat bool) {
	flat = true
	for _, f := range families {
		var small, large float64
		times := []float64{math.Inf(1), math.Inf(1), math.Inf(1)}
		// More rounds are taken only while the result looks bad, to tell it from noise.
		for round := 0; round < 2 || round < 3*attempts && large > maxGrowth*small; round++ {
			for i, size := range []int{0, smallSize, largeSize} {
				took, ok := r.time(guard, f, size)
				if !ok {
					return false
				}
				times[i] = min(times[i], took)
			}
			// What a guard takes to start would hide its growth. What is left of less than its jitter is unknown.
			start, jitter := times[0], times[0]/20
			small, large = max(times[1]-start, jitter)/smallSize, max(times[2]-start, jitter)/largeSize
		}
		growth := large / small
		r.Scaling = append(r.Scaling, Scaling{f.name, small, large, growth, growth <= maxGrowth})
		flat = flat && growth <= maxGrowth
	}
	return flat
}

func (r *Report) time(guard Guard, f family, size int) (nanoseconds float64, ok bool) {
	command := f.of(size)
	_, took, err := guard(command)
	probed := Case{Label: fmt.Sprintf("probe: %s, %d KiB", f.name, size>>10), Command: f.head + f.body + "..."}
	return float64(max(took, time.Nanosecond)), r.accept(probed, err)
}
