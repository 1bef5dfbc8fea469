package journal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"guardfs/internal/disk"
	"guardfs/journal/internal/index"
	"guardfs/journal/internal/schema"
)

func (f *fixture) numbers(query HistoryQuery) (seqs []uint64) {
	changes, err := f.History(query)
	f.check(err)
	for _, change := range changes {
		seqs = append(seqs, change.Seq)
	}
	return seqs
}

func TestFolderIndexAgreesWithThePathIndex(t *testing.T) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	folders := []string{"", "a", "ab", "a/b", "a/b/c", "d"}
	const changes = 1500
	for seq := uint64(1); seq <= changes; seq++ {
		change := Change{
			Step: StepID(1 + seq/200 + random.Uint64N(3)), Seq: seq, Op: []Op{OpDelete, OpSetAttrs, OpCreate}[random.IntN(3)],
			Path: disk.Join(folders[random.IntN(len(folders))], []string{"a", "b", fmt.Sprint(seq)}[random.IntN(3)]),
		}
		if change.Op != OpCreate {
			change.Before = &disk.Entry{}
		}
		f.check(f.db.Add(change.writes(KindCommand)...))
		switch random.IntN(20) {
		case 0:
			f.check(f.write(change.erasures()...))
		case 1: // as when a hold is resolved
			change.Op, change.Before = OpOverwrite, &disk.Entry{}
			f.check(f.write(change.writes(KindCommand)...))
		}
	}
	queries, answers := make([]HistoryQuery, 400), make([][]uint64, 400)
	for i := range queries {
		queries[i] = HistoryQuery{
			Path: folders[i%len(folders)], Below: true, Only: AttrsLoss + Loss(random.IntN(2)), Limit: 1 + random.IntN(1<<random.IntN(10)),
			Before: random.Uint64N(2) * random.Uint64N(changes), BeforeStep: StepID(random.IntN(2) * random.IntN(10)),
		}
		answers[i] = f.numbers(queries[i])
	}
	if !index.HasFolders(f.db) || len(slices.Concat(answers...)) < changes {
		t.Fatal("the folder index was not put to the test")
	}
	f.check(f.write(index.Incomplete()))
	for i, query := range queries {
		if want := f.numbers(query); !slices.Equal(answers[i], want) {
			t.Errorf("%+v gave %v, want %v", query, answers[i], want)
		}
	}
}

func TestFolderIndexExpiresWithItsSteps(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 35*day, day)
	_, err := f.Expire(f.Context(), keepFor(30))
	f.check(err)
	entries, err := index.ByFolder(f.db, index.Query{Only: index.ContentLoss}, 10)
	if err != nil || len(entries) != 1 || entries[0].Step != 3 {
		t.Errorf("the index has %v (%v), want step 3 alone", entries, err)
	}
}

func TestFolderIndexFindsANumberThatWasGivenOutTwice(t *testing.T) {
	f := newFixture(t)
	takenBack, resumed := Change{Step: 2, Seq: 7, Op: OpDelete, Path: "a", Before: &disk.Entry{}}, Change{Step: 1, Seq: 7, Op: OpDelete, Path: "b", Before: &disk.Entry{}}
	f.check(f.write(takenBack.writes(KindCommand)...))
	f.check(f.write(takenBack.erasures()...))
	f.check(f.write(resumed.writes(KindUndo)...))
	if got := f.numbers(HistoryQuery{Below: true, Only: ContentLoss, Limit: 1}); !slices.Equal(got, []uint64{7}) {
		t.Errorf("the losses are %v", got)
	}
}

func TestFolderIndexOfAnOlderStoreIsCompletedOnOpening(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		f := newFixture(t)
		f.deletedAgo(0, 0)
		f.check(f.Sync())
		// It still claims to be complete, as when a newer program has had the store before the older.
		erasures, err := schema.Erasures(f.db, schema.FolderTag, func(span, _ []byte) bool { return len(span) > 0 })
		older := f.mark
		older.Indexes = 0
		f.check(errors.Join(err, f.write(erasures...), f.write(schema.Put(schema.Key(schema.MarkTag), older)), f.Close()))
		if crashed {
			f.check(os.WriteFile(filepath.Join(f.Dir().Path(), "open"), nil, 0o600))
		}
		f.openStore()
		got := f.numbers(HistoryQuery{Below: true, Only: ContentLoss, Limit: 10})
		if !slices.Equal(got, []uint64{2, 1}) || !index.HasFolders(f.db) {
			t.Errorf("after a crash (%v), the losses are %v, by the folder index: %v", crashed, got, index.HasFolders(f.db))
		}
	}
}
