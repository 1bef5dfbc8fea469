package kv

import (
	"github.com/dgraph-io/badger/v4"
)

// Peek visits the keys that start with prefix, and writes nothing. The database in dir must have been
// closed cleanly, and the caller keeps others from opening it.
func Peek(dir string, prefix []byte, visit func(key, value []byte) error) (err error) {
	defer catch(&err)
	open, err := openBadger(settingsFor(dir).WithReadOnly(true))
	if err != nil {
		return err
	}
	defer open.Close()
	return open.View(func(txn *badger.Txn) error { return Range{Prefix: prefix}.scan(txn, visit) })
}
