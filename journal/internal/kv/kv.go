// Package kv is badger, sized for a journal and guarded against the ways in
// which a crash or a full disk breaks it.
package kv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
)

const (
	memtableSize = 1 << 20
	// Badger starts a new log once it has passed memtableSize, by at most one batch.
	logSize = memtableSize * 5 / 4
	// A larger value goes to the value log.
	largeValue = 64 << 10
	// Every process that writes leaves a small table, and exits before badger would merge them.
	tablesBeforeMerge = 8
	// Each open maps every table and reads its index: a line for each block, and a filter. So tables
	// are compressed, to be few without a merge needing more room, and their indexes are coarse.
	blockSize, falsePositives = 32 << 10, 0.1
	blockCacheSize            = 4 << 20

	// MaxKey is the longest key that badger takes.
	MaxKey = 65000
)

// DB is an open database.
type DB struct {
	engine  engine
	dir     string
	secure  func() error
	indexes []Index
	queue   queue
	kinds   [256]kind

	// scrubbing is held for writing while badger would refuse other writes.
	scrubbing sync.RWMutex

	mu sync.Mutex
	// log is the write-ahead log that was last given its blocks.
	log string
	// These count generously what was written to that log, and what since it was last looked for.
	logged, recent int
}

// An Index returns the further writes that a batch calls for. They are made ahead of it, so
// no crash leaves the batch without them. Scan finds them at once, but Get and MayHold may not.
type Index func(batch []Write) []Write

// Open opens the database in dir, or starts one. The caller holds the store's lock.
// secure is called ahead of a write that may need more of the disk, which could be fatal without room.
func Open(dir string, secure func() error, indexes ...Index) (*DB, error) {
	db := &DB{dir: dir, secure: secure, indexes: indexes}
	db.engine.restAfter = restAfter
	err := db.start(false)
	if err == nil && db.engine.badger.Levels()[0].NumTables >= tablesBeforeMerge {
		if err = db.stop(); err == nil {
			err = db.start(true)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := db.replayQueue(); err != nil {
		return nil, errors.Join(err, db.shutDown())
	}
	return db, nil
}

// AllocateLog gives the write-ahead log its blocks now. Badger maps it sparse,
// and a store to a page that the disk has no room for is a fatal signal.
func (db *DB) AllocateLog() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	logs := db.logs()
	if len(logs) == 0 || logs[len(logs)-1] == db.log {
		db.recent = 0
		return nil
	}
	fd, err := unix.Open(filepath.Join(db.dir, logs[len(logs)-1]), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // it was flushed and removed meanwhile
	}
	defer unix.Close(fd)
	if err = disk.Allocate(fd, 0, logSize, true); err == nil {
		db.log, db.logged, db.recent = logs[len(logs)-1], db.recent, 0
	} else if errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}

// logs returns the names of the write-ahead logs, oldest first. The folder's own path must not be read as a pattern.
func (db *DB) logs() []string {
	names, _ := fs.Glob(os.DirFS(db.dir), "*.mem")
	return names
}

// fit counts writes that are about to be applied, and reports whether they are
// sure to fit the blocks that the log already has.
func (db *DB) fit(writes []Write) bool {
	const overhead = 160 // a skiplist node, a header, a checksum, and a share of the transaction's end
	db.mu.Lock()
	defer db.mu.Unlock()
	small := true
	for _, write := range writes {
		size := len(write.Key) + len(write.Value) + overhead
		db.logged, db.recent, small = db.logged+size, db.recent+size, small && len(write.Value) < largeValue
	}
	return small && db.log != "" && db.logged < memtableSize*3/4
}

// Close writes out what is in memory.
func (db *DB) Close() error { return errors.Join(db.removeQueue(), db.shutDown()) }

// AtRest reports whether badger will write nothing more by itself: no log waits
// to become a table, and no level to be merged.
func (db *DB) AtRest() (settled bool) {
	_ = db.use(func(open *badger.DB) error { // in doubt, it may
		settled = db.settled(open)
		return nil
	})
	return settled
}

func (db *DB) settled(open *badger.DB) bool {
	return len(db.logs()) == 1 && !slices.ContainsFunc(open.Levels(), func(level badger.LevelInfo) bool { return level.Score >= 1 })
}

// Sync makes all writes so far survive a power cut.
func (db *DB) Sync() error {
	if err := db.Apply(); err != nil {
		return err
	}
	db.scrubbing.RLock()
	defer db.scrubbing.RUnlock()
	if err := db.use((*badger.DB).Sync); err != nil || runtime.GOOS != "darwin" {
		return err
	}
	// There, badger's msync stops at the drive's cache. Go's Sync of any file empties that.
	manifest, err := os.Open(filepath.Join(db.dir, badger.ManifestFilename))
	if err != nil {
		return err
	}
	defer manifest.Close()
	return manifest.Sync()
}

// Scrub takes replaced and removed values out of badger's files, where they
// would otherwise linger until it chose to merge them.
func (db *DB) Scrub() error {
	marker := []byte{0}
	if err := errors.Join(db.removeQueue(), db.Apply(Write{Key: marker, Value: marker})); err != nil {
		return err
	}
	db.scrubbing.Lock()
	defer db.scrubbing.Unlock()
	return db.use(func(open *badger.DB) error {
		// Dropping a prefix is badger's one way to have its log written out and deleted.
		if err := open.DropPrefix(marker); err != nil {
			return err
		}
		return errors.Join(open.Flatten(1), db.AllocateLog())
	})
}

// Verify reads every table against its checksums.
func (db *DB) Verify() (err error) {
	defer catch(&err)
	return db.use((*badger.DB).VerifyChecksum)
}

// catch turns badger's panic over damaged data into an error.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a table cannot be read: %v", cause)
	}
}

// A Write sets a key, or removes it if Value is nil.
type Write struct {
	Key, Value []byte
}

// Apply makes the writes in order. Those that fit one transaction, some
// hundreds, are atomic. They outlive the process, but not the machine until Sync.
func (db *DB) Apply(writes ...Write) error {
	db.noteKinds(writes)
	db.queue.Lock()
	defer db.queue.Unlock()
	return db.drain(false, writes)
}

func (db *DB) commit(writes []Write) error {
	for _, index := range db.indexes {
		if entries := index(writes); len(entries) > 0 {
			writes = append(entries, writes...)
		}
	}
	return db.use(func(open *badger.DB) error { return db.transact(open, writes) })
}

func (db *DB) transact(open *badger.DB, writes []Write) error {
	if !db.fit(writes) {
		if err := db.secure(); err != nil {
			return err
		}
	}
	db.scrubbing.RLock()
	defer db.scrubbing.RUnlock()
	txn := open.NewTransaction(true)
	defer func() { txn.Discard() }()
	for _, write := range writes {
		err := write.to(txn)
		if errors.Is(err, badger.ErrTxnTooBig) {
			if err = txn.Commit(); err == nil {
				txn = open.NewTransaction(true)
				err = write.to(txn)
			}
		}
		if err != nil {
			return err
		}
	}
	return txn.Commit()
}

func (w Write) to(txn *badger.Txn) error {
	if w.Value == nil {
		return txn.Delete(w.Key)
	}
	return txn.Set(w.Key, w.Value)
}

// Get returns the value of key, or nil if there is none.
func (db *DB) Get(key []byte) (value []byte, err error) {
	if value := db.queued(key); value != nil {
		return value, nil
	}
	err = db.view(func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		}
		if err == nil {
			value, err = item.ValueCopy([]byte{})
		}
		return err
	})
	return value, err
}

func (db *DB) view(read func(*badger.Txn) error) error {
	return db.use(func(open *badger.DB) error { return open.View(read) })
}

// A Range selects the keys that start with Prefix.
type Range struct {
	Prefix  []byte
	From    []byte // the first key to consider; nil for the range's own start
	Reverse bool
}

// ErrStop ends a Scan early without an error.
var ErrStop = errors.New("stop")

// Scan visits the range in key order. Key and value are valid during the call only.
func (db *DB) Scan(r Range, visit func(key, value []byte) error) error {
	if err := db.Apply(); err != nil {
		return err
	}
	return db.view(func(txn *badger.Txn) error { return r.scan(txn, visit) })
}

func (r Range) scan(txn *badger.Txn, visit func(key, value []byte) error) error {
	from := r.From
	if from == nil && r.Reverse {
		from = append(bytes.Clone(r.Prefix), bytes.Repeat([]byte{0xff}, 17)...)
	}
	keys := txn.NewIterator(badger.IteratorOptions{Prefix: r.Prefix, Reverse: r.Reverse})
	defer keys.Close()
	for keys.Seek(from); keys.Valid(); keys.Next() {
		item := keys.Item()
		if err := item.Value(func(value []byte) error { return visit(item.Key(), value) }); errors.Is(err, ErrStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}
