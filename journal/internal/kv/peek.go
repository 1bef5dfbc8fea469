package kv

import (
	"github.com/dgraph-io/badger/v4"
)

// Peek visits the keys that start with prefix, and writes nothing. The database in dir must have been
// closed cleanly, and the caller keeps others from opening it.
func Peek(dir string, prefix []byte, visit func(key, value []byte) error) (err error) {
	defer catch(&err)
	settings := badger.DefaultOptions(dir).WithReadOnly(true).
		WithLogger(nil).WithMetricsEnabled(false).WithBypassLockGuard(true).
		WithMemTableSize(memtableSize).WithValueThreshold(largeValue).WithBlockCacheSize(blockCacheSize)
	if err := checkTables(settings); err != nil {
		return err
	}
	open, err := badger.Open(settings)
	if err != nil {
		return err
	}
	defer open.Close()
	return open.View(func(txn *badger.Txn) error {
		keys := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
		defer keys.Close()
		for keys.Rewind(); keys.Valid(); keys.Next() {
			item := keys.Item()
			if err := item.Value(func(value []byte) error { return visit(item.Key(), value) }); err != nil {
				return err
			}
		}
		return nil
	})
}
