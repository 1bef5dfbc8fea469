package format1

import (
	"bytes"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"guardfs/internal/disk"
	"guardfs/journal/versions/internal/pack"
)

// Two versions share a block, and one of them is purged before either is converted.
func TestExactSweepErasesOnlyWhatNoVersionNeeds(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	block := func(letter string) []byte { return bytes.Repeat([]byte(letter), blockSize) }
	shared, secret, public := block("a"), block("s"), block("p")
	dir := t.TempDir()
	pool := filepath.Join(dir, folderName, fileName(1))
	check(errors.Join(os.Mkdir(filepath.Dir(pool), 0o700), os.WriteFile(pool, bytes.Join([][]byte{shared, secret, public}, nil), 0o600)))
	store, err := os.Open(dir)
	check(err)
	defer store.Close()
	pools := Find(int(store.Fd()))
	open := func(own []byte, at int64) *Reader {
		r, err := pools.Open(&Index{
			Pool: 1, Entry: disk.Entry{Stat: disk.Stat{Size: 2 * blockSize}}, Sum: crc32.Checksum(append(shared, own...), castagnoli()),
			Extents: []extent{{Block: 0, Count: 1, At: 0}, {Block: 1, Count: 1, At: at}},
		})
		check(err)
		t.Cleanup(r.Close)
		check(r.Check())
		return r
	}
	purged, kept := open(secret, 1), open(public, 2)

	check(pools.Sweep([]*Index{kept.Index}, true))
	if left, _ := os.ReadFile(pool); bytes.Contains(left, []byte("s")) {
		t.Error("the purged block is still in the pool")
	}
	got := make([]byte, 2*blockSize)
	if check(kept.ReadFull(got, 0)); !bytes.Equal(got, append(shared, public...)) {
		t.Error("the other version has changed")
	}
	if err := purged.ReadFull(got, 0); !errors.Is(err, pack.ErrDamaged) {
		t.Errorf("a reader of the purged version should fail, and gave %v", err)
	}
	if check(pools.Sweep(nil, false)); pools.Remain() || Find(int(store.Fd())).Remain() {
		t.Error("the pools outlast their last version")
	}
}
