package index

import (
	"bytes"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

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
