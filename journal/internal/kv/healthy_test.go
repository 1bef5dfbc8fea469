package kv

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"
	sst "github.com/dgraph-io/badger/v4/table"
)

// addTables puts those of one folder into another that lacks them, and fails if there are none.
func addTables(t *testing.T, from, to string) {
	t.Helper()
	before := len(tablesIn(to))
	for _, id := range tablesIn(from) {
		if err := os.Link(sst.NewFilename(id, from), sst.NewFilename(id, to)); !errors.Is(err, os.ErrExist) {
			must(t, err)
		}
	}
	if len(tablesIn(to)) == before {
		t.Fatal("no table was added")
	}
}

func expectHealthy(t *testing.T, dir string, keys int) {
	t.Helper()
	copied, err := OpenInMemory(dir, Copy)
	must(t, err)
	defer copied.Close()
	for _, db := range []*DB{copied, openIn(t, dir)} {
		must(t, db.Verify())
		expectKeys(t, db, keys)
	}
}

// A merge drops removed keys, so what it has read can be newer than all that it has made.
func TestTablesThatAMergeHadYetToDeleteAreNoDamage(t *testing.T) {
	dir := t.TempDir()
	for _, writes := range [][]Write{{numbered(0), numbered(1)}, {{Key: numbered(1).Key}}} {
		open, err := badger.Open(settingsFor(dir))
		must(t, err)
		for _, write := range writes {
			must(t, open.Update(write.to))
		}
		must(t, open.Close())
	}
	unmerged := copyOf(t, dir)
	merging, err := badger.OpenManaged(settingsFor(dir).WithCompactL0OnClose(true))
	must(t, err)
	merging.SetDiscardTs(merging.MaxVersion())
	must(t, merging.Close())
	addTables(t, unmerged, dir)
	expectHealthy(t, dir, 1)
}

// A backup that is made over an earlier one keeps the tables from before a purge, and those have the higher versions.
func TestCopyOverAnEarlierCopyIsNoDamage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "db")
	for i := range 3 {
		db := New(dir, func() error { return nil })
		must(t, errors.Join(db.Open(), db.Apply(numbered(i)), db.Close()))
	}
	earlier := copyOf(t, dir)
	db := New(dir, func() error { return nil })
	must(t, errors.Join(db.Open(), db.Apply(Write{Key: numbered(2).Key}), db.Scrub(), db.Close()))
	addTables(t, earlier, dir)
	expectHealthy(t, dir, 2)
}
