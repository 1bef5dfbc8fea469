package kv

import (
	"sync"
	"sync/atomic"
)

// MayHold reports whether a key may start with this byte. It reads the database
// only when first asked, so the absence of a whole kind of key is cheap to learn.
func (db *DB) MayHold(first byte) bool {
	kind := &db.kinds[first]
	kind.look.Do(func() {
		err := db.Scan(Range{Prefix: []byte{first}}, func(_, _ []byte) error {
			kind.seen.Store(true)
			return ErrStop
		})
		if err != nil {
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
