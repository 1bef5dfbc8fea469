package kv

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t *testing.T, dir string) *DB {
	t.Helper()
	db := New(dir, func() error { return nil })
	must(t, db.Open())
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// crashed returns a copy of the files, which is what the death of the process would leave.
func crashed(t *testing.T, db *DB) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(db.dir)))
	return dir
}

func numbered(i int) Write { return Write{fmt.Appendf(nil, "k%05d", i), make([]byte, 100)} }

func fill(t *testing.T, count int) *DB {
	t.Helper()
	db := openIn(t, t.TempDir())
	for i := range count {
		must(t, db.Add(numbered(i)))
	}
	return db
}

func expectKeys(t *testing.T, db *DB, want int) {
	t.Helper()
	got := 0
	must(t, db.Scan(Range{Prefix: []byte("k")}, func(_, _ []byte) error { got++; return nil }))
	if got != want {
		t.Errorf("%d keys, want %d", got, want)
	}
}

func TestAddedWritesAreSeenAndOutliveTheProcess(t *testing.T) {
	for _, count := range []int{1, 2, 1000} {
		db := fill(t, count)
		if value, err := db.Get(numbered(count - 1).Key); len(value) != 100 || err != nil {
			t.Errorf("the last of %d: %d bytes, %v", count, len(value), err)
		}
		expectKeys(t, openIn(t, crashed(t, db)), count)
		expectKeys(t, db, count)
	}
}

func TestDrainedEntriesDoNotComeBack(t *testing.T) {
	db := fill(t, 5)
	must(t, db.Apply(Write{Key: numbered(3).Key}))
	expectKeys(t, openIn(t, crashed(t, db)), 4)
}

func TestAddedRemovalIsSeenAndOutlivesTheProcess(t *testing.T) {
	db := openIn(t, t.TempDir())
	drained, queued, empty := []byte("drained"), []byte("queued"), []byte("empty")
	must(t, db.Add(Write{drained, []byte("1")}))
	must(t, db.Add(Write{queued, []byte("2")}, Write{empty, []byte{}}))
	must(t, db.Add(Write{Key: drained}, Write{Key: queued}))
	remains, err := readRemains(crashed(t, db))
	must(t, err)
	for _, key := range [][]byte{drained, queued} {
		must(t, remains.Each(key, func(_, _ []byte) error {
			t.Errorf("a repair would bring %s back", key)
			return nil
		}))
	}
	for _, db := range []*DB{db, openIn(t, crashed(t, db))} {
		for _, key := range [][]byte{drained, queued} {
			if value, err := db.Get(key); value != nil || err != nil {
				t.Errorf("%s is still %q (%v)", key, value, err)
			}
		}
		var left []string
		must(t, db.Scan(Range{From: []byte("a")}, func(key, _ []byte) error {
			left = append(left, string(key))
			return nil
		}))
		if !slices.Equal(left, []string{"empty"}) {
			t.Errorf("the keys are %q; want only the one with an empty value", left)
		}
	}
}

func TestTornEntryEndsTheQueue(t *testing.T) {
	db := fill(t, 5)
	dir := crashed(t, db)
	must(t, os.Truncate(filepath.Join(dir, queueName), int64(db.queue.size-1)))
	expectKeys(t, openIn(t, dir), 4)
}

func TestScrubLeavesNoQueue(t *testing.T) {
	db := fill(t, 5)
	must(t, db.Scrub())
	if _, err := os.Stat(filepath.Join(db.dir, queueName)); err == nil {
		t.Error("the queue's file is still there")
	}
	expectKeys(t, db, 5)
}

func TestMayHoldKnowsOldAndNewKeys(t *testing.T) {
	db := openIn(t, crashed(t, fill(t, 2)))
	if !db.MayHold('k') || db.MayHold('q') {
		t.Errorf("k: %v, q: %v; want only k", db.MayHold('k'), db.MayHold('q'))
	}
	must(t, db.Add(Write{[]byte("q1"), []byte("v")}))
	if !db.MayHold('q') {
		t.Error("a new kind of key went unnoticed")
	}
}

// The secret is random, so that compression cannot hide it from the search, and there is enough for several levels.
func TestScrubReachesEveryLevel(t *testing.T) {
	db, secret := openIn(t, t.TempDir()), []byte(rand.Text())
	must(t, db.Apply(Write{numbered(30).Key, secret}))
	for i := range 80 {
		filler := make([]byte, 40<<10)
		_, _ = rand.Read(filler)
		must(t, db.Apply(Write{numbered(2*i + 1).Key, filler}))
		if i == 60 {
			must(t, db.Scrub())
		}
	}
	lingers := func() bool {
		names, err := filepath.Glob(filepath.Join(db.dir, "*"))
		must(t, err)
		return slices.ContainsFunc(names, func(name string) bool {
			content, _ := os.ReadFile(name) // badger may have just merged it away
			return bytes.Contains(content, secret)
		})
	}
	must(t, db.Apply(Write{numbered(30).Key, []byte("blank")}))
	if !lingers() {
		t.Fatal("the search does not find it even before")
	}
	must(t, db.Scrub())
	if lingers() {
		t.Error("it is still in a file")
	}
}
