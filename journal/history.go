package journal

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"guardfs/journal/internal/kv"
)

// History implements [Records].
func (s *Store) History(query HistoryQuery) ([]Change, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	if query.Pattern != "" {
		return s.matching(query)
	}
	if !query.Below || query.Only == NoLoss && !query.Moved || !s.hasFolderIndex() {
		return s.byPathIndex(query)
	}
	changes, err := s.siftInRounds(query, s.searchFolderIndex)
	if err != nil {
		return nil, err
	}
	query.Below = false
	own, err := s.byPathIndex(query)
	if err != nil || len(own) == 0 {
		return changes, err
	}
	changes = append(changes, own...)
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(b.Seq, a.Seq) })
	changes = slices.CompactFunc(changes, func(a, b Change) bool { return a.Seq == b.Seq })
	return changes[:min(len(changes), query.Limit)], nil
}

func (s *Store) byPathIndex(query HistoryQuery) (changes []Change, err error) {
	if query.Deleted || query.Moved {
		return s.siftPathIndex(query)
	}
	entries, err := s.searchIndex(query)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		change, err := s.change(entry.step, entry.seq)
		if errors.Is(err, ErrNotFound) {
			continue // retracted or expired since the search
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, *change)
	}
	return changes, nil
}

func (query *HistoryQuery) selects(entry indexEntry) bool {
	return entry.seq < cmp.Or(query.Before, math.MaxUint64) && query.wantsKindOf(entry) && entry.step < cmp.Or(query.BeforeStep, Newest)
}

func (query *HistoryQuery) wantsKindOf(entry indexEntry) bool {
	if query.Moved {
		return entry.moved
	}
	return entry.loss >= query.Only
}

// newestEntries returns those of up to limit changes, newest first.
func newestEntries(entries []indexEntry, limit int) []indexEntry {
	slices.SortFunc(entries, func(a, b indexEntry) int { return cmp.Or(cmp.Compare(b.seq, a.seq), cmp.Compare(b.step, a.step)) })
	entries = slices.CompactFunc(entries, func(a, b indexEntry) bool { return a.seq == b.seq && a.step == b.step })
	return entries[:min(len(entries), limit)]
}

func (s *Store) searchIndex(query HistoryQuery) (found []indexEntry, err error) {
	before := cmp.Or(query.Before, math.MaxUint64)
	own := kv.Range{Prefix: append(pathPrefix(query.Path), 0), From: pathKey(query.Path, before-1), Reverse: true}
	if query.After != 0 {
		own.From, own.Reverse = pathKey(query.Path, query.After+1), false
	}
	err = s.db.Scan(own, func(key, value []byte) error {
		if entry := parseIndexEntry(key, value); query.selects(entry) {
			if found = append(found, entry); len(found) >= query.Limit {
				return kv.ErrStop
			}
		}
		return nil
	})
	if err != nil || !query.Below {
		return found, err
	}
	// The index is in path order, so the newest are sifted out as the scan goes.
	err = s.db.Scan(kv.Range{Prefix: insidePrefix(query.Path)}, func(key, value []byte) error {
		if entry := parseIndexEntry(key, value); query.selects(entry) {
			if found = append(found, entry); len(found) > 2*query.Limit+1024 {
				found = newestEntries(found, query.Limit)
			}
		}
		return nil
	})
	return newestEntries(found, query.Limit), err
}
