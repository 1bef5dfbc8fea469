package journal

import (
	"math"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// siftBatch is how many records are read at a time for a query that may pass over most of them.
const siftBatch = 2048

// matching answers a query that has a pattern. It reads the path index, and the records of matches alone.
func (s *Store) matching(query HistoryQuery) ([]Change, error) {
	inside := insidePrefix(query.Path)
	var entries []indexEntry
	wanted, previous, match, best := newPattern(query.Pattern), "", unlike, asGlob
	err := s.db.Scan(kv.Range{Prefix: inside}, func(key, value []byte) error {
		entry := parseIndexEntry(key, value)
		if len(entry.path) < len(inside) || !query.wantsKindOf(entry) {
			return nil
		}
		if string(entry.path) != previous {
			previous = string(entry.path)
			// The page's bounds have no say in this, so that all pages read the pattern alike.
			if match = wanted.compare(previous[len(inside)-1:]); match > best {
				best, entries = match, nil
			}
		}
		if entry.path = nil; match == best && query.selects(entry) {
			entries = append(entries, entry)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.sift(nil, newestEntries(entries, len(entries)), query)
}

// siftInRounds returns the changes that the query selects, newest first, from a search that may list too much.
func (s *Store) siftInRounds(query HistoryQuery, search func(query HistoryQuery, limit int) ([]indexEntry, error)) (found []Change, err error) {
	size := query.Limit
	if query.Deleted {
		size = siftBatch
	}
	// The rounds grow, since the entries of a purged step lead nowhere, and can be many.
	for ; len(found) < query.Limit; size = min(4*size, 8*siftBatch) {
		entries, err := search(query, size)
		if err == nil {
			found, err = s.sift(found, entries, query)
		}
		if err != nil || len(entries) == 0 {
			return found, err
		}
		if query.Before = entries[len(entries)-1].seq; query.Before == 0 {
			break
		}
	}
	return found, nil
}

// siftPathIndex answers a query for deletes or moves, which the path index cannot tell from all other changes.
func (s *Store) siftPathIndex(query HistoryQuery) ([]Change, error) {
	search := func(query HistoryQuery, limit int) ([]indexEntry, error) {
		query.Limit = limit
		return s.searchIndex(query)
	}
	if !query.Below {
		return s.siftInRounds(query, search)
	}
	entries, err := search(query, math.MaxInt32) // each round would scan the whole folder
	if err != nil {
		return nil, err
	}
	return s.sift(nil, entries, query)
}

// sift adds to found, up to the query's limit, those of the entries' changes that the query wants.
func (s *Store) sift(found []Change, entries []indexEntry, query HistoryQuery) ([]Change, error) {
	decode := decodeChange
	if query.Deleted {
		decode = decodeIfDelete
	} else {
		found = slices.Grow(found, max(min(len(entries), query.Limit-len(found)), 0))
	}
	for batch := range slices.Chunk(entries, siftBatch) {
		if len(found) >= query.Limit {
			break
		}
		err := s.readChangesBy(decode, batch, func(_ int, change *Change) {
			if len(found) < query.Limit && query.wants(change) {
				found = append(found, *change)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (query *HistoryQuery) wants(change *Change) bool {
	if query.Moved {
		return slices.ContainsFunc(change.Vacated(), func(path string) bool { return disk.Within(path, query.Path) })
	}
	deletesFile := change.Op == OpDelete && !change.Before.IsDir()
	return (deletesFile || !query.Deleted) && disk.Within(change.Path, query.Path) && change.loss() >= query.Only
}

// decodeIfDelete gives only the number of any other change, for a fraction of the cost.
func decodeIfDelete(record, settled []byte) (*Change, error) {
	head, err := schema.Decode[struct {
		Seq uint64 `cbor:"2,keyasint"`
		Op  Op     `cbor:"4,keyasint"`
	}](record)
	if err != nil || head.Op != OpDelete {
		return &Change{Seq: head.Seq}, err
	}
	return decodeChange(record, settled)
}
