// Package index finds changes by their paths. It has two indexes: of paths, in their order, and of
// folders, in the order of the changes. Either may list too much, so a reader checks each record; neither lists too little.
package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// The ranks of what a change cost its path, which are stored.
const (
	NoLoss      = 0
	AttrsLoss   = 1
	ContentLoss = 2
)

// An Entry leads to a change.
type Entry struct {
	Path      []byte // only during a scan
	Seq, Step uint64
	Loss      uint8
	// Moved means that the change may have moved something away from the path. An entry without that byte leaves it open.
	Moved bool
}

// Put returns the write that enters a change in the path index. The folder index follows by [Folders].
func Put(path string, entry Entry) kv.Write {
	var moved byte
	if entry.Moved {
		moved = 1
	}
	return kv.Write{Key: pathKey(path, entry.Seq), Value: append(binary.BigEndian.AppendUint64(nil, entry.Step), entry.Loss, moved)}
}

// Erase is the inverse of Put.
func Erase(path string, seq uint64) kv.Write { return kv.Write{Key: pathKey(path, seq)} }

func pathPrefix(path string) []byte { return append(schema.Key(schema.PathTag), path...) }

// insidePrefix starts the keys of all paths below a folder.
func insidePrefix(folder string) []byte {
	if folder == "" {
		return schema.Key(schema.PathTag)
	}
	return append(pathPrefix(folder), '/')
}

func pathKey(path string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(pathPrefix(path), 0), seq)
}

func parseEntry(key, value []byte) Entry {
	if len(key) < 10 || len(value) < 9 {
		return Entry{} // it leads to no change
	}
	return Entry{
		Path:  key[1 : len(key)-9],
		Seq:   binary.BigEndian.Uint64(key[len(key)-8:]),
		Step:  binary.BigEndian.Uint64(value),
		Loss:  value[8],
		Moved: len(value) == 9 && value[8] == NoLoss || len(value) > 9 && value[9] != 0,
	}
}

// A Query selects entries. Its fields mean what those of the journal's HistoryQuery do.
type Query struct {
	Path                      string
	Below, Moved              bool
	Before, After, BeforeStep uint64
	Only                      uint8
}

func (query *Query) selects(entry Entry) bool {
	return entry.Seq < cmp.Or(query.Before, math.MaxUint64) && query.wantsKindOf(entry) && entry.Step < cmp.Or(query.BeforeStep, math.MaxUint64)
}

func (query *Query) wantsKindOf(entry Entry) bool {
	if query.Moved {
		return entry.Moved
	}
	return entry.Loss >= query.Only
}

// newestEntries returns those of up to limit changes, newest first.
func newestEntries(entries []Entry, limit int) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(b.Seq, a.Seq), cmp.Compare(b.Step, a.Step)) })
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Seq == b.Seq && a.Step == b.Step })
	return entries[:min(len(entries), limit)]
}

// ByPath returns up to limit entries, newest first unless After is set.
func ByPath(db *kv.DB, query Query, limit int) (found []Entry, err error) {
	before := cmp.Or(query.Before, math.MaxUint64)
	own := kv.Range{Prefix: append(pathPrefix(query.Path), 0), From: pathKey(query.Path, before-1), Reverse: true}
	if query.After != 0 {
		own.From, own.Reverse = pathKey(query.Path, query.After+1), false
	}
	err = db.Scan(own, func(key, value []byte) error {
		if entry := parseEntry(key, value); query.selects(entry) {
			if found = append(found, entry); len(found) >= limit {
				return kv.ErrStop
			}
		}
		return nil
	})
	if err != nil || !query.Below {
		return found, err
	}
	// The index is in path order, so the newest are picked out as the scan goes.
	err = db.Scan(kv.Range{Prefix: insidePrefix(query.Path)}, func(key, value []byte) error {
		if entry := parseEntry(key, value); query.selects(entry) {
			if found = append(found, entry); len(found) > 2*limit+1024 {
				found = newestEntries(found, limit)
			}
		}
		return nil
	})
	return newestEntries(found, limit), err
}

// Kept lists the entries of one folder as the journal's method of that name does. restorable
// returns what a change took from its path, if that can still be brought back, or else nil.
func Kept(db *kv.DB, prefix string, limit int, restorable func(Entry) (*disk.Entry, error)) ([]string, error) {
	walk := keptWalk{db: db, prefix: prefix, indexed: HasFolders(db), restorable: restorable}
	paths, err := walk.list(false, limit)
	if err == nil && len(paths) == limit {
		var last []string
		last, err = walk.list(true, 1)
		paths = append(paths, last...)
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// A keptWalk goes through the path index, and leaps over the rest of an entry's keys once it knows
// about that entry. So its cost goes by the folder's own entries, and not by all that lies below them.
type keptWalk struct {
	db         *kv.DB
	restorable func(Entry) (*disk.Entry, error)
	prefix     string
	indexed    bool
}

// ReadOn is how many keys it is cheaper to pass than to leap over.
const ReadOn = 64

func (w keptWalk) list(backwards bool, limit int) (paths []string, err error) {
	r := kv.Range{Prefix: pathPrefix(w.prefix), Reverse: backwards}
	// current is the start of one entry's keys: a folder's path and "/", or any path and 0.
	var current []byte
	for leap := true; leap && err == nil; {
		leap = false
		known, passed := false, 0
		err = w.db.Scan(r, func(key, value []byte) (err error) {
			entry := parseEntry(key, value)
			if len(entry.Path) < max(len(w.prefix), 1) {
				return nil
			}
			if current == nil || !bytes.HasPrefix(key, current) {
				end := len(r.Prefix) + bytes.IndexAny(key[len(r.Prefix):], "/\x00")
				current, known, passed = bytes.Clone(key[:end+1]), false, 0
			}
			folder, inside := strings.CutSuffix(string(current[1:]), "/")
			if passed++; passed == ReadOn && !known && inside {
				known = w.lostNothing(folder)
			}
			if known {
				if leap = passed >= ReadOn; leap {
					return kv.ErrStop
				}
				return nil
			}
			if entry.Loss == NoLoss {
				return nil
			}
			lost, err := w.restorable(entry)
			if lost == nil {
				return err
			}
			path := string(entry.Path)
			if inside {
				path = folder + "/"
			} else if lost.IsDir() {
				path += "/"
			}
			if known, paths = true, append(paths, path); len(paths) == limit {
				return kv.ErrStop
			}
			return nil
		})
		if r.From = bytes.Clone(current); leap && !backwards {
			r.From[len(r.From)-1]++
		}
	}
	return paths, err
}

// lostNothing reports whether the folder index rules out any loss below a folder.
func (w keptWalk) lostNothing(folder string) bool {
	return w.indexed && w.db.Lacks(schema.Key(schema.FolderTag, folderHash(folder)))
}
