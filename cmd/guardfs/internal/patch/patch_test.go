package patch

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestEditsLeadFromOldToNew(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		distinct := 2 + random.IntN(1<<random.IntN(11))
		lines := func(most int) (made []string) {
			for range random.IntN(most) {
				made = append(made, fmt.Sprintln(random.IntN(distinct)))
			}
			return made
		}
		var old, new []string
		for range random.IntN(60) {
			shared := lines(12)
			old, new = slices.Concat(old, shared, lines(6)), slices.Concat(new, shared, lines(6))
		}
		var got []string
		at := 0
		for _, edit := range edits(old, new) {
			if got = append(got, old[at:edit.Start]...); len(got) != edit.ReplStart {
				t.Fatalf("seed %d: %+v is out of place", seed, edit)
			}
			got, at = append(got, new[edit.ReplStart:edit.ReplEnd]...), edit.End
		}
		if got = append(got, old[at:]...); !slices.Equal(got, new) {
			t.Fatalf("seed %d: the edits lead to %q, want %q", seed, got, new)
		}
	}
}

func TestManyScatteredEditsStaySmall(t *testing.T) {
	var old, new strings.Builder
	for i := range 20_000 {
		fmt.Fprintln(&old, "line", i)
		if i%20 == 0 {
			fmt.Fprint(&new, "changed ")
		}
		fmt.Fprintln(&new, "line", i)
	}
	p := New(File{"f", Regular, []byte(old.String())}, File{"f", Regular, []byte(new.String())})
	if p.Added != 1000 || p.Removed != 1000 {
		t.Errorf("+%d -%d, want 1000 of each", p.Added, p.Removed)
	}
}
