package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWhatIsSyncedOrSparseIsNotOnlyInMemory(t *testing.T) {
	const size = 64 << 10
	for name, finish := range map[string]func(*os.File) error{
		"synced": (*os.File).Sync,
		"sparse": func(file *os.File) error { return file.Truncate(1 << 30) },
	} {
		file, err := os.Create(filepath.Join(t.TempDir(), name))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		_, err = file.Write(make([]byte, size))
		t.Log("freshly written:", OnlyInMemory(int(file.Fd()), size)) // that depends on the file system
		if err := errors.Join(err, finish(file)); err != nil {
			t.Fatal(err)
		}
		if stat, err := file.Stat(); err != nil || OnlyInMemory(int(file.Fd()), stat.Size()) {
			t.Errorf("the %s file counts as only in memory (%v)", name, err)
		}
	}
}
