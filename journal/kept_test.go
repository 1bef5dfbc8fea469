package journal

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"guardfs/internal/disk"
	"guardfs/journal/internal/index"
	"guardfs/journal/internal/kv"
)

// The names sort on both sides of the slash, and the runs are long enough to be leapt over.
func TestKeptAgreesWithAListOfAllChanges(t *testing.T) {
	f, round := newFixture(t), 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		top, seq := fmt.Sprintf("round%d/", round), uint64(round)<<20
		name := rapid.SampledFrom([]string{"a", "a.b", "a0", "ab", "b", "\xff"})
		kept := map[string]bool{}
		for range rapid.IntRange(0, 12).Draw(t, "runs") {
			path := top + strings.Join(rapid.SliceOfN(name, 1, 3).Draw(t, "path"), "/")
			change := rapid.SampledFrom([]Change{
				{Op: OpCreate}, {Op: OpDelete, Before: &disk.Entry{}, Content: Kept}, {Op: OpDelete, Before: &disk.Entry{}, Content: Purged},
			}).Draw(t, "change")
			kept[path] = kept[path] || change.Content == Kept
			var writes []kv.Write
			for range rapid.SampledFrom([]int{1, index.ReadOn - 1, index.ReadOn, index.ReadOn + 2}).Draw(t, "length") {
				seq++
				change.Step, change.Seq, change.Path = 1, seq, path
				writes = append(writes, change.writes(KindCommand)...)
			}
			f.check(f.write(writes...))
		}
		for _, prefix := range []string{top, top + "a", top + "a/", top + "a/a", top + "c"} {
			var want []string
			for path, isKept := range kept {
				if rest, ok := strings.CutPrefix(path, prefix); ok && isKept {
					want = append(want, prefix+strings.SplitAfter(rest, "/")[0])
				}
			}
			slices.Sort(want)
			want = slices.Compact(want)
			if got, err := f.Kept(KeptQuery{Prefix: prefix, Limit: 100}); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%q has %q (%v), want %q", prefix, got, err, want)
			}
			if len(want) > 3 {
				want = append(want[:2], want[len(want)-1])
			}
			if got, err := f.Kept(KeptQuery{Prefix: prefix, Limit: 2}); err != nil || !slices.Equal(got, want) {
				t.Fatalf("with a limit, %q has %q (%v), want %q", prefix, got, err, want)
			}
		}
	})
}
