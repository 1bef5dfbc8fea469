package kv

import (
	"os"
	"path/filepath"
	"testing"
)

func TestIndexCoversWhatACrashLeftInTheQueue(t *testing.T) {
	db := openIn(t, t.TempDir())
	must(t, db.Add(Write{[]byte("first"), []byte("1")}))
	must(t, db.Add(Write{[]byte("queued"), []byte("2")}))
	echo := func(batch []Write) (entries []Write) {
		for _, write := range batch {
			entries = append(entries, Write{append([]byte("echo "), write.Key...), write.Value})
		}
		return entries
	}
	reopened := New(crashed(t, db), func() error { return nil }, echo)
	must(t, reopened.Open())
	defer reopened.Close()
	if value, err := reopened.Get([]byte("echo queued")); string(value) != "2" {
		t.Errorf("the entry is %q (%v)", value, err)
	}
}

func TestTableThatACrashCutShortIsNoDamage(t *testing.T) {
	dir := crashed(t, openIn(t, t.TempDir()))
	stray := filepath.Join(dir, "000099.sst")
	must(t, os.WriteFile(stray, make([]byte, 100), 0o600))
	openIn(t, dir)
	if _, err := os.Stat(stray); err == nil {
		t.Error("it is still there")
	}
}
