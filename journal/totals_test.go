package journal

import (
	"testing"

	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

func TestTotalsFollowTheRecords(t *testing.T) {
	f := newFixture(t)
	expect := func(steps, purged int) {
		t.Helper()
		kept, err := f.Usage()
		f.check(err)
		f.check(f.write(kv.Write{Key: schema.Key(schema.TotalsTag)}))
		counted, err := f.Usage()
		f.check(err)
		if kept.Free, kept.Spare = counted.Free, counted.Spare; kept != counted || kept.Steps != steps || kept.Purged != purged {
			t.Fatalf("the totals say %+v and a count says %+v; want %d steps and %d purged", kept, counted, steps, purged)
		}
	}
	expect(0, 0)
	f.deletedAgo(9*day, 5*day, 0)
	expect(3, 0)
	for _, days := range []int{7, 2} {
		_, err := f.Expire(f.Context(), keepFor(days))
		f.check(err)
	}
	expect(1, 2)
}
