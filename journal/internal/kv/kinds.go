package kv

import (
	"sync"
	"sync/atomic"
)

// Lacks reports whether it is certain that no key starts with prefix.
func (db *DB) Lacks(prefix []byte) bool {
	found := false
	err := db.Scan(Range{Prefix: prefix}, func(_, _ []byte) error {
		found = true
		return ErrStop
	})
	return err == nil && !found
}

// MayHold reports whether a key may start with this byte. It reads the database
// only when first asked, so the absence of a whole kind of key is cheap to learn.
func (db *DB) MayHold(first byte) bool {
	kind := &db.kinds[first]
	kind.look.Do(func() {
		if !db.Lacks([]byte{first}) {
			kind.seen.Store(true)
		}
	})
	return kind.seen.Load()
}

// A kind is the keys that start with one byte.
type kind struct {
	look sync.Once
	seen atomic.Bool
}

func (db *DB) noteKinds(writes []Write) {
	for _, write := range writes {
		db.kinds[write.Key[0]].seen.Store(true)
	}
}
