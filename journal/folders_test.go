package journal

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/policy"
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
		case 1: // as when a hold is settled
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
	if !f.hasFolderIndex() || len(slices.Concat(answers...)) < changes {
		t.Fatal("the folder index was not put to the test")
	}
	f.mu.Lock()
	f.mark.FoldersIndexed = false
	f.mu.Unlock()
	for i, query := range queries {
		if want := f.numbers(query); !slices.Equal(answers[i], want) {
			t.Errorf("%+v gave %v, want %v", query, answers[i], want)
		}
	}
}

func TestFolderIndexExpiresWithItsSteps(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 35*day, day)
	_, err := f.Expire(f.Context(), ExpireRequest{MaxAge: 30 * day, MaxBytes: 1 << 30})
	f.check(err)
	var steps []StepID
	f.check(f.db.Scan(kv.Range{Prefix: schema.Key(schema.FolderTag, folderHash(""))}, func(key, _ []byte) error {
		span, _ := parseSpanKey(key)
		steps = append(steps, span.step)
		return nil
	}))
	if !slices.Equal(steps, []StepID{3}) {
		t.Errorf("the index has the steps %v, want 3 alone", steps)
	}
}

// writeAsOlderBuild records a change as a build without the folder index does, in a store that is closed.
func (f *fixture) writeAsOlderBuild(change Change, dies bool) {
	store := filepath.Join(f.dir, policy.StoreName, storeFolder)
	db := kv.New(filepath.Join(store, journalFolder), func() error { return nil })
	f.check(db.Open())
	f.check(db.Apply(append(change.writes(KindCommand), schema.Put(stepKey(change.Step), Step{ID: change.Step, End: disk.TimeOf(time.Now())}))...))
	if dies {
		f.check(os.WriteFile(filepath.Join(store, openMarker), nil, 0o600))
	} else {
		step, seq := change.Step+1, change.Seq+1
		f.check(db.Apply(schema.Put(schema.Key(schema.MarkTag), mark{UnsettledStep: step, UnsettledSeq: seq, NextStep: step, NextSeq: seq})))
	}
	f.check(db.Close())
}

func TestFolderIndexHidesNothingThatAnOlderBuildRecorded(t *testing.T) {
	for _, dies := range []bool{false, true} {
		f := newFixture(t)
		f.deletedAgo(0)
		f.check(f.Close())
		f.writeAsOlderBuild(Change{Step: 2, Seq: 2, Op: OpDelete, Path: "a/b", Before: &disk.Entry{}}, dies)
		expect := func(indexed bool) {
			t.Helper()
			got := f.numbers(HistoryQuery{Below: true, Only: ContentLoss, Limit: 10})
			if !slices.Equal(got, []uint64{2, 1}) || f.hasFolderIndex() != indexed {
				t.Fatalf("if it dies (%v), the losses are %v, by the folder index: %v", dies, got, f.hasFolderIndex())
			}
			f.check(f.Close())
		}
		f.openStore()
		expect(false)
		f.openStore()
		_, err := f.Expire(f.Context(), ExpireBy(policy.Default().Retention))
		f.check(err)
		expect(true)
		f.openStore()
		expect(true)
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
