package journal

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"guardfs/journal/disk"
	"guardfs/journal/internal/kv"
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
	f.check(f.write(kv.Write{Key: key(folderTag)}))
	for i, query := range queries {
		if want := f.numbers(query); !slices.Equal(answers[i], want) {
			t.Errorf("%+v gave %v, want %v", query, answers[i], want)
		}
	}
}

func TestFolderIndexExpiresWithItsSteps(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 35*day, day)
	_, err := f.Expire(ExpireRequest{MaxAge: 30 * day, MaxBytes: 1 << 30})
	f.check(err)
	var steps []StepID
	f.check(f.db.Scan(kv.Range{Prefix: key(folderTag, folderHash(""))}, func(key, _ []byte) error {
		span, _ := parseSpanKey(key)
		steps = append(steps, span.step)
		return nil
	}))
	if !slices.Equal(steps, []StepID{3}) {
		t.Errorf("the index has the steps %v, want 3 alone", steps)
	}
}
