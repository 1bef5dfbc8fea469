package kv

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sys/unix"
)

// OpenInMemory opens what edit makes of the database in dir, and writes to no disk, then or later. Badger
// itself must write to replay a log, and a temporary folder may be on the same failing disk.
func OpenInMemory(dir string, edit Edit, indexes ...Index) (*DB, error) {
	const largest = 1 << 20 // of the values that badger takes without a value log
	old, err := readRemains(current(dir), indexes...)
	if err != nil {
		return nil, err
	}
	db := New("", func() error { return nil })
	db.inMemory, db.torn, db.oversize, db.engine.restAfter = true, old.torn, map[string][]byte{}, math.MaxInt64
	db.engine.badger, err = badger.Open(settingsFor("").WithInMemory(true).WithMemTableSize(16 * largest).WithValueThreshold(largest))
	if err != nil {
		return nil, err
	}
	err = db.fill(old, edit, func(writes []Write) {
		for i, w := range writes {
			if len(w.Value) >= largest {
				db.oversize[string(w.Key)], writes[i].Value = w.Value, []byte{}
			}
		}
	})
	db.sealer.verdict = old.damage
	if db.indexes = indexes; err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

var errReadOnly = fmt.Errorf("the journal's disk has become a %w", unix.EROFS)

// checkWritable comes before anything that has badger write. A file system turns read-only when
// it meets an error, and badger would then die of a signal, or try for ever.
func (db *DB) checkWritable() error {
	if db.inMemory {
		return nil
	}
	fd, err := unix.Open(filepath.Join(db.dir, badger.ManifestFilename), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		unix.Close(fd)
	} else if errors.Is(err, unix.EROFS) {
		return errReadOnly
	}
	return nil
}

// orTwin runs work on the database, or if the disk has turned read-only, on a copy in memory. So reading, which
// first writes what is pending, goes on. [DB.Add] and [DB.Sync] fail, so no change counts as recorded.
func (db *DB) orTwin(work func(*DB) error) error {
	if db.twin.Load() == nil {
		if err := work(db); !errors.Is(err, errReadOnly) {
			return err
		}
		if err := db.makeTwin(); err != nil {
			return err
		}
	}
	return work(db.twin.Load())
}

func (db *DB) makeTwin() error {
	db.twinning.Lock()
	defer db.twinning.Unlock()
	if db.twin.Load() != nil {
		return nil
	}
	twin, err := OpenInMemory(db.dir, Copy, db.indexes...)
	db.twin.Store(twin)
	return err
}
