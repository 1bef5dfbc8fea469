package journal

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// A KeptQuery selects the entries of one folder by the start of their paths.
type KeptQuery struct {
	Prefix string // such as "src/ma"
	Limit  int
}

// Kept implements [Reader].
func (s *Store) Kept(query KeptQuery) ([]string, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	walk := keptWalk{Store: s, prefix: query.Prefix, indexed: s.hasFolderIndex()}
	paths, err := walk.list(false, query.Limit)
	if err == nil && len(paths) == query.Limit {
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
	*Store
	prefix  string
	indexed bool
}

// readOn is how many keys it is cheaper to pass than to leap over.
const readOn = 64

func (w keptWalk) list(backwards bool, limit int) (paths []string, err error) {
	r := kv.Range{Prefix: pathPrefix(w.prefix), Reverse: backwards}
	// current is the start of one entry's keys: a folder's path and "/", or any path and 0.
	var current []byte
	for leap := true; leap && err == nil; {
		leap = false
		known, passed := false, 0
		err = w.db.Scan(r, func(key, value []byte) (err error) {
			entry := parseIndexEntry(key, value)
			if len(entry.path) < max(len(w.prefix), 1) {
				return nil
			}
			if current == nil || !bytes.HasPrefix(key, current) {
				end := len(r.Prefix) + bytes.IndexAny(key[len(r.Prefix):], "/\x00")
				current, known, passed = bytes.Clone(key[:end+1]), false, 0
			}
			folder, inside := strings.CutSuffix(string(current[1:]), "/")
			if passed++; passed == readOn && !known && inside {
				known = w.lostNothing(folder)
			}
			if known {
				if leap = passed >= readOn; leap {
					return kv.ErrStop
				}
				return nil
			}
			change, err := w.restorable(entry)
			if change == nil {
				return err
			}
			path := change.Path
			if inside {
				path = folder + "/"
			} else if change.Before.IsDir() {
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

// restorable returns the change that an entry leads to, if what it cost its path can still be brought back.
func (w keptWalk) restorable(entry indexEntry) (*Change, error) {
	if entry.loss == NoLoss {
		return nil, nil
	}
	change, err := w.bareChange(entry.step, entry.seq)
	if errors.Is(err, ErrNotFound) {
		return nil, nil // it has expired this instant
	}
	if err != nil || change.Before == nil || change.Content == Purged || change.Content == Lost {
		return nil, err
	}
	return change, nil
}

// lostNothing reports whether the folder index rules out any loss below a folder.
func (w keptWalk) lostNothing(folder string) bool {
	return w.indexed && w.db.Lacks(schema.Key(schema.FolderTag, folderHash(folder)))
}
