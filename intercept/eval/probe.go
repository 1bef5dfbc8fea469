package eval

import (
	"fmt"
	"math"
	"strings"
	"time"
)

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
