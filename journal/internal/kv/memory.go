package kv

import (
	"errors"
	"math"

	"github.com/dgraph-io/badger/v4"
)

// OpenInMemory opens what edit makes of the database in dir, and writes to no disk, then or later. Badger
// itself must write to replay a log, and a temporary folder may be on the same failing disk.
func OpenInMemory(dir string, edit Edit, indexes ...Index) (*DB, error) {
	const largest = 1 << 20 // of the values that badger takes without a value log
	old, err := readRemains(current(dir))
	if err != nil {
		return nil, err
	}
	db := New("", func() error { return nil })
	db.inMemory, db.torn, db.oversize, db.engine.restAfter = true, old.torn, map[string][]byte{}, math.MaxInt64
	db.engine.badger, err = badger.Open(settingsFor("").WithInMemory(true).WithMemTableSize(16 * largest).WithValueThreshold(largest))
	if err != nil {
		return nil, err
	}
	err = db.fill(func(write func(...Write) error) error {
		return edit(old, func(writes ...Write) error {
			for i, w := range writes {
				if len(w.Value) >= largest {
					db.oversize[string(w.Key)], writes[i].Value = w.Value, []byte{}
				}
			}
			return write(writes...)
		})
	})
	db.sealer.verdict = old.damage
	if db.indexes = indexes; err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}
