package journal

import (
	"slices"
	"testing"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
)

func TestPattern(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		want          likeness
	}{
		{"*.sql", "db/deep/Schema.SQL", asGlob},
		{"*.SQL", "db/schema.sql", unlike},
		{"*.sql", "db/schema.sqlite", unlike},
		{"*migrat*", "db/Migrations/1", asGlob},
		{"a*b", "a/b", unlike},
		{"*.{ts,tsx}", "src/a.tsx", asGlob},
		{"{a,b}x{c,d}", "bxc", asGlob},
		{`a\*b*`, "a*bc", asGlob},
		{"deep/*.sql", "db/deep/a.sql", asGlob},
		{"/deep/*.sql", "db/deep/a.sql", unlike},
		{"/d*", "db/deep/a.sql", asGlob},
		{"db/**/a.sql", "db/a.sql", asGlob},
		{"dee*/", "db/deep/a.sql", asGlob},
		{"[id].tsx", "app/i.tsx", asGlob},
		{"[id].tsx", "app/[id].tsx", asWritten},
		{"a[", "x/a[", asWritten},
		{"a[", "x/a", unlike},
		{"*head*", ".git/HEAD", unlike},
		{".git/*head*", ".git/HEAD", asGlob},
		{"bad*", "bad\xff", asGlob},
	} {
		if got := newPattern(c.pattern).compare(c.path); got != c.want {
			t.Errorf("%q against %q is %d, want %d", c.pattern, c.path, got, c.want)
		}
	}
}

func TestSiftedHistoryIsWholeAcrossBatchesAndPages(t *testing.T) {
	f := newFixture(t)
	var deletes, matches []uint64
	var again []kv.Write
	for seq := uint64(2*siftBatch + 10); seq > 0; seq-- {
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
