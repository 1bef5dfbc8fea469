package journal

import (
	"math"
	"slices"

	"guardfs/journal/disk"
	"guardfs/journal/internal/kv"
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
		if len(entry.path) < len(inside) || entry.loss < query.Only {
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

// deletions answers a query for deleted files from the path index. That does not tell a delete from an overwrite, so it looks at both.
func (s *Store) deletions(query HistoryQuery) ([]Change, error) {
	all := query
	all.Limit = math.MaxInt32
	entries, err := s.searchIndex(all)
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
			deletesFile := change.Op == OpDelete && !change.Before.IsDir()
			if len(found) < query.Limit && (deletesFile || !query.Deleted) && disk.Within(change.Path, query.Path) && change.loss() >= query.Only {
				found = append(found, *change)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// decodeIfDelete gives only the number of any other change, for a fraction of the cost.
func decodeIfDelete(record, settled []byte) (*Change, error) {
	head, err := decode[struct {
		Seq uint64 `cbor:"2,keyasint"`
		Op  Op     `cbor:"4,keyasint"`
	}](record)
	if err != nil || head.Op != OpDelete {
		return &Change{Seq: head.Seq}, err
	}
	return decodeChange(record, settled)
}
