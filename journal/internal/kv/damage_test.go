package kv

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

// A sample is an open, synced database with tables on two levels, overwritten and removed keys, large values and a log.
type sample struct {
	*DB
	want map[string]string
}

func newSample(t *testing.T) sample {
	random := rand.NewChaCha8([32]byte{})
	dir, want := filepath.Join(t.TempDir(), "db"), map[string]string{}
	for round := 0; ; round++ {
		db := New(dir, func() error { return nil })
		must(t, db.Open())
		var writes []Write
		for i := range 250 {
			write := Write{numbered(int(random.Uint64() % 1500)).Key, make([]byte, map[bool]int{true: 70 << 10, false: 300}[i == 0 && round%4 == 1])}
			_, _ = random.Read(write.Value)
			if want[string(write.Key)] = string(write.Value); i%10 == 9 {
				write.Value = nil
				delete(want, string(write.Key))
			}
			writes = append(writes, write)
		}
		must(t, errors.Join(db.Apply(writes...), db.Sync()))
		if round == tablesBeforeMerge+1 {
			t.Cleanup(func() { _ = db.Close() })
			return sample{db, want}
		}
		must(t, db.Close())
	}
}

// copyOf is [crashed] for a database that needs room beside it.
func copyOf(t *testing.T, dir string) string {
	to := filepath.Join(t.TempDir(), "db")
	must(t, os.Mkdir(to, 0o700))
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		path := filepath.Join(to, entry.Name())
		must(t, errors.Join(os.WriteFile(path, bytes.TrimRight(data, "\x00"), 0o600), os.Truncate(path, int64(len(data)))))
	}
	return to
}

// harm damages one of the files that match a pattern, within what it holds, and says how.
func harm(t *testing.T, random *rand.Rand, dir, pattern string, ways int) string {
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	path := paths[random.IntN(len(paths))]
	data, err := os.ReadFile(path)
	must(t, err)
	at := random.IntN(max(len(bytes.TrimRight(data, "\x00")), 1))
	if random.IntN(5) == 0 {
		at = max(len(data)-1-random.IntN(200), 0)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	block := make([]byte, min(4096, len(data)-at&^4095))
	way := []string{"a bit", "zeros", "noise", "cut", "gone"}[random.IntN(ways)]
	switch way {
	case "a bit":
		_, err = file.WriteAt([]byte{data[at] ^ 1<<random.IntN(8)}, int64(at))
	case "noise":
		for i := range block {
			block[i] = byte(random.Uint32())
		}
		fallthrough
	case "zeros":
		_, err = file.WriteAt(block, int64(at&^4095))
	case "cut":
		err = file.Truncate(int64(at))
	case "gone":
		err = os.Remove(path)
	}
	must(t, err)
	return fmt.Sprintf("%s at %d of %s", way, at, filepath.Base(path))
}

// expectRightOrDamaged reads in every way, and reports whether any read found damage.
func (s sample) expectRightOrDamaged(t *testing.T, db *DB, random *rand.Rand, what string) (noticed bool) {
	t.Helper()
	judge := func(read string, right bool, err error) {
		t.Helper()
		if noticed = noticed || err != nil; err == nil && !right || err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: %s is wrong (%v)", what, read, err)
		}
	}
	keys := slices.Sorted(maps.Keys(s.want))
	for i := range 12 {
		r := Range{Prefix: []byte("k"), Reverse: i%2 == 1}
		want, limit := slices.Clone(keys), len(keys)
		if r.Reverse {
			slices.Reverse(want)
		}
		if i >= 2 {
			want, limit = want[random.IntN(len(want)):], 1+random.IntN(200)
			r.From, want = []byte(want[0]), want[:min(limit, len(want))]
		}
		seen := 0
		err := db.Scan(r, func(key, value []byte) error {
			// Not even before it fails may a scan show a wrong record.
			judge("a visit", seen < len(want) && string(key) == want[seen] && string(value) == s.want[string(key)], nil)
			if seen++; seen == limit && i >= 2 {
				return ErrStop
			}
			return nil
		})
		judge("a scan", seen == len(want), err)
	}
	for i := 0; i < 1500; i += 7 {
		value, err := db.Get(numbered(i).Key)
		judge("a value", string(value) == s.want[string(numbered(i).Key)], err)
	}
	return noticed
}

// expectRepair checks that whatever a repair does not bring back lies in a span that it calls lost.
func (s sample) expectRepair(t *testing.T, db *DB, what string) {
	t.Helper()
	var lost []Span
	must(t, db.Repair(func(old *Remains, write func(...Write) error) error {
		err := old.Each(nil, func(key, value []byte) error { return write(Write{key, value}) })
		lost = old.Lost
		return err
	}))
	must(t, db.Verify())
	for i := range 1500 {
		key := numbered(i).Key
		value, err := db.Get(key)
		must(t, err)
		covers := func(span Span) bool { return bytes.Compare(span.From, key) <= 0 && bytes.Compare(key, span.To) <= 0 }
		if string(value) != s.want[string(key)] && !slices.ContainsFunc(lost, covers) {
			t.Fatalf("%s: %s was lost unannounced", what, key)
		}
	}
}

func TestDamageIsNoticedAndRepaired(t *testing.T) {
	t.Parallel()
	s := newSample(t)
	unclosed := copyOf(t, s.dir)
	must(t, s.Close())
	for seed, pattern := range []string{"*.sst", "*.sst", "*.vlog", "MANIFEST", "*", "*.mem", "MANIFEST", "*"} {
		source := map[bool]string{true: s.dir, false: unclosed}[seed < 5]
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel() // most of the time goes in waiting for syncs
			random, noticed := rand.New(rand.NewPCG(uint64(seed), 0)), 0
			for range 8 {
				dir := copyOf(t, source)
				what := harm(t, random, dir, pattern, 5)
				if copied, err := OpenInMemory(dir, Copy); err == nil {
					s.expectRightOrDamaged(t, copied, random, what+", in memory")
					must(t, copied.Close())
				} else if !errors.Is(err, ErrDamaged) {
					t.Fatalf("%s: %v", what, err)
				}
				db := New(dir, func() error { return nil })
				err := db.Open()
				if err == nil {
					met := s.expectRightOrDamaged(t, db, random, what)
					if err = db.Verify(); met && err == nil {
						t.Fatalf("%s: a read fails, and Verify finds nothing", what)
					}
				}
				if errors.Is(err, ErrDamaged) {
					noticed++
					s.expectRepair(t, db, what)
				} else {
					must(t, err)
				}
				must(t, db.Close())
			}
			if noticed == 0 {
				t.Error("no damage mattered")
			}
		})
	}
}

func TestDamageWhileOpenIsNoticed(t *testing.T) {
	t.Parallel()
	s := newSample(t)
	must(t, s.Close())
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 12 {
		db := New(copyOf(t, s.dir), func() error { return nil })
		must(t, db.Open())
		if s.expectRightOrDamaged(t, db, random, "whole") {
			t.Fatal("damage was found before there was any")
		}
		what := harm(t, random, db.dir, []string{"*.sst", "*.sst", "MANIFEST"}[round%3], 5)
		s.expectRightOrDamaged(t, db, random, what)
		if err := db.Verify(); !errors.Is(err, ErrDamaged) {
			t.Fatalf("%s: Verify gave %v", what, err)
		} else if !strings.HasPrefix(err.Error(), ErrDamaged.Error()) {
			t.Errorf("%s: the message does not start with what to do: %v", what, err)
		}
		s.expectRepair(t, db, what)
		must(t, db.Close())
	}
}

// A merge would drop the rest of the table, and the damage with it.
func TestDamagedTableIsNeverMerged(t *testing.T) {
	t.Parallel()
	for name, reopens := range map[string]bool{"by short processes": true, "by a long one": false} {
		t.Run(name, func(t *testing.T) {
			s := newSample(t)
			must(t, s.Close())
			db := New(s.dir, func() error { return nil })
			must(t, db.Open())
			path := filepath.Join(s.dir, fmt.Sprintf("%06d.sst", slices.Min(tablesIn(s.dir))))
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(t, err)
			_, err = file.WriteAt(make([]byte, 4096), 40<<10)
			must(t, errors.Join(err, file.Close()))
			db.sealer.checked = db.sealer.checked.AddDate(0, 0, -1)
			for i := 0; err == nil && i < 1000; i++ {
				if err = db.Apply(Write{[]byte("k"), make([]byte, 50<<10)}, Write{[]byte("z"), []byte("z")}); err == nil && reopens {
					must(t, db.Close())
					db = New(s.dir, func() error { return nil })
					err = db.Open()
				}
			}
			if _, statErr := os.Stat(path); !errors.Is(err, ErrDamaged) || statErr != nil {
				t.Fatalf("the writes ended with %v, and the table: %v", err, statErr)
			}
			s.expectRepair(t, db, name)
			must(t, db.Close())
		})
	}
}

func TestManifestCutAtAChangeIsNoticedWithoutASeal(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "db")
	manifest := filepath.Join(dir, badger.ManifestFilename)
	var earlier []byte
	for i := range 2 {
		earlier, _ = os.ReadFile(manifest)
		db := New(dir, func() error { return nil })
		must(t, errors.Join(db.Open(), db.Apply(numbered(i)), db.Close()))
	}
	must(t, errors.Join(os.WriteFile(manifest, earlier, 0o600), os.Remove(filepath.Join(dir, sealName))))
	if err := New(dir, func() error { return nil }).Open(); !errors.Is(err, ErrDamaged) || len(tablesIn(dir)) != 2 {
		t.Errorf("opening gave %v, and left %d tables", err, len(tablesIn(dir)))
	}
}

func TestHoleInWhatWasNotSyncedIsReported(t *testing.T) {
	for _, pattern := range []string{queueName, "*.mem"} {
		db := fill(t, 100)
		if pattern != queueName {
			must(t, errors.Join(db.Apply(), db.Apply(numbered(100))))
		}
		dir := crashed(t, db)
		if openIn(t, crashed(t, db)).Torn() {
			t.Errorf("%s is torn by a crash alone", pattern)
		}
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
		must(t, err)
		_, err = file.WriteAt(make([]byte, 4096), 4096)
		if must(t, errors.Join(err, file.Close())); !openIn(t, dir).Torn() {
			t.Errorf("the hole in %s went unnoticed", pattern)
		}
	}
}

func TestRewriteThatWasCutShortLeavesOneDatabase(t *testing.T) {
	for _, folders := range [][]string{{"", building}, {"", ready}, {ready, replaced}, {"", replaced}} {
		source, dir := fill(t, 3), filepath.Join(t.TempDir(), "db")
		for _, suffix := range folders {
			must(t, os.CopyFS(dir+suffix, os.DirFS(source.dir)))
		}
		expectKeys(t, openIn(t, dir), 3)
		if left, _ := filepath.Glob(dir + ".*"); len(left) > 0 {
			t.Errorf("%q are left", left)
		}
	}
}

func TestScrubLeavesNoLargeValueOrRemovedKey(t *testing.T) {
	db := openIn(t, filepath.Join(t.TempDir(), "db"))
	large, kept := bytes.Repeat([]byte("hunter2 "), 10<<10), bytes.Repeat([]byte("harmless"), 200<<10)
	must(t, db.Apply(Write{[]byte("large"), large}, Write{[]byte("a-hunter2"), []byte("v")}, Write{[]byte("kept"), kept}))
	must(t, db.Apply(Write{[]byte("large"), []byte("blank")}, Write{Key: []byte("a-hunter2")}))
	must(t, db.Scrub())
	paths, _ := filepath.Glob(db.dir + "*/*")
	for _, path := range paths {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hunter2")) {
			t.Errorf("it is still in %s", filepath.Base(path))
		}
	}
	copied, err := OpenInMemory(db.dir, Copy)
	must(t, err)
	defer copied.Close()
	for _, reader := range []*DB{db, copied} {
		if value, err := reader.Get([]byte("kept")); !bytes.Equal(value, kept) {
			t.Errorf("the other large value has %d bytes (%v)", len(value), err)
		}
	}
}
