package patch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEditsLeadFromOldToNew(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		distinct := 2 + random.IntN(1<<random.IntN(11))
		lines := func(most int) (made []string) {
			for range random.IntN(most) {
				made = append(made, fmt.Sprintln(random.IntN(distinct)))
			}
			return made
		}
		var old, new []string
		for range random.IntN(1 << random.IntN(10)) {
			shared := lines(12)
			old, new = slices.Concat(old, shared, lines(6)), slices.Concat(new, shared, lines(6))
		}
		var got []string
		at := 0
		for _, edit := range edits(old, new) {
			if got = append(got, old[at:edit.start.old]...); len(got) != edit.start.new {
				t.Fatalf("seed %d: %+v is out of place", seed, edit)
			}
			got, at = append(got, new[edit.start.new:edit.end.new]...), edit.end.old
		}
		if got = append(got, old[at:]...); !slices.Equal(got, new) {
			t.Fatalf("seed %d: the edits lead to %q, want %q", seed, got, new)
		}
	}
}

func TestFewEditsAreTheFewest(t *testing.T) {
	random := rand.New(rand.NewPCG(0, 0))
	for range 5000 {
		var sides [2][]string
		for i := range sides {
			for range random.IntN(12) {
				sides[i] = append(sides[i], fmt.Sprintln(random.IntN(4)))
			}
		}
		old, new := sides[0], sides[1]
		longest := make([]int, len(new)+1) // of what the old lines so far share with each start of new
		for _, line := range old {
			above := slices.Clone(longest)
			for i := range new {
				if longest[i+1] = max(longest[i], above[i+1]); line == new[i] {
					longest[i+1] = above[i] + 1
				}
			}
		}
		if got, want := compareText(strings.Join(old, ""), strings.Join(new, "")).Removed, len(old)-longest[len(new)]; got != want {
			t.Fatalf("from %q to %q, %d lines are removed, want %d", old, new, got, want)
		}
	}
}

func TestManyScatteredEditsStaySmall(t *testing.T) {
	const lines, apart = 20_000, 20
	for _, distinct := range []int{5, 500, 1 << 30} {
		random := rand.New(rand.NewPCG(0, 0))
		var old, new strings.Builder
		for i := range lines {
			line := fmt.Sprintln(random.IntN(distinct))
			if old.WriteString(line); i%apart == 0 {
				line = fmt.Sprintln(random.IntN(distinct))
			}
			new.WriteString(line)
		}
		if p := compareText(old.String(), new.String()); max(p.Added, p.Removed) > lines/apart {
			t.Errorf("with %d distinct lines: +%d -%d, want at most %d of each", distinct, p.Added, p.Removed, lines/apart)
		}
	}
}

func compareText(old, new string) *Patch {
	return New(File{"f", Regular, []byte(old)}, File{"f", Regular, []byte(new)})
}
