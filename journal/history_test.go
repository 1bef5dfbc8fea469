package journal

import (
	"slices"
	"testing"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
)

func TestFilteredHistoryIsWholeAcrossBatchesAndPages(t *testing.T) {
	f := newFixture(t)
	var deletes, matches []uint64
	var again []kv.Write
	for seq := uint64(2*filterBatch + 10); seq > 0; seq-- {
		change := Change{Step: 1, Seq: seq, Op: OpOverwrite, Path: []string{"d/a.go", "d/b.sql", "c.sql"}[seq%3], Before: &disk.Entry{}}
		if seq%100 == 1 {
			change.Op, deletes = OpDelete, append(deletes, seq)
			if seq%3 != 0 {
				matches = append(matches, seq)
			}
		}
		f.check(f.write(change.writes(KindCommand)...))
		again = append(again, change.writes(KindCommand)...)
	}
	f.check(f.write(again...)) // in another batch, so that the folder index has each twice
	for pattern, want := range map[string][]uint64{"": deletes, "*.sql": matches} {
		var got []uint64
		for change, err := range AllHistory(f.Store, HistoryQuery{Below: true, Only: ContentLoss, Deleted: true, Pattern: pattern, Limit: 3}) {
			f.check(err)
			got = append(got, change.Seq)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q finds %v, want %v", pattern, got, want)
		}
	}
}
