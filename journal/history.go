package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/index"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// A HistoryQuery selects changes by path. They come newest first, unless After is set.
type HistoryQuery struct {
	Path  string
	Below bool // also the paths inside Path

	Before     uint64 // only changes numbered below this; 0 for no bound
	After      uint64 // only changes numbered above this, oldest first; not with Below
	BeforeStep StepID // only steps numbered below this; 0 for no bound
	Only       Loss   // only changes that cost at least this
	Limit      int

	// Pattern keeps to the paths inside Path that a glob matches, or that lie in a folder that it matches: at any
	// depth, unless it starts with a slash. Case counts if it has capitals, and .git is entered if it names that.
	// If some paths have it as it is written, it matches those alone.
	Pattern string
	// Deleted keeps to the deletes of anything but folders. Neither goes with After.
	Deleted bool
	// Moved keeps to the changes that moved something away from the path, whatever Only says. It goes with neither After nor Deleted.
	Moved bool
}

// A Loss ranks what a change cost its path.
type Loss uint8

// The ranks are stored in the path index.
const (
	NoLoss      Loss = index.NoLoss
	AttrsLoss   Loss = index.AttrsLoss
	ContentLoss Loss = index.ContentLoss
)

// IsPattern reports whether a path can also be read as a [HistoryQuery]'s pattern.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[{") }

func (query *HistoryQuery) ofIndex() index.Query {
	return index.Query{
		Path: query.Path, Below: query.Below, Moved: query.Moved, Only: uint8(query.Only),
		Before: query.Before, After: query.After, BeforeStep: uint64(query.BeforeStep),
	}
}

// History returns the changes to one path or folder.
func (s *Store) History(query HistoryQuery) ([]Change, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	if query.Pattern != "" {
		entries, err := index.ByPattern(s.db, query.ofIndex(), query.Pattern)
		if err != nil {
			return nil, err
		}
		return s.filter(nil, entries, query)
	}
	if !query.Below || query.Only == NoLoss && !query.Moved || !index.HasFolders(s.db) {
		return s.byPathIndex(query)
	}
	changes, err := s.filterInRounds(query, index.ByFolder)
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
		return s.filterPathIndex(query)
	}
	entries, err := index.ByPath(s.db, query.ofIndex(), query.Limit)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		change, err := s.change(StepID(entry.Step), entry.Seq)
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

// filterBatch is how many records are read at a time for a query that may pass over most of them.
const filterBatch = 2048

// filterInRounds returns the changes that the query selects, newest first, from a search that may list too much.
func (s *Store) filterInRounds(query HistoryQuery, search func(*kv.DB, index.Query, int) ([]index.Entry, error)) (found []Change, err error) {
	size := query.Limit
	if query.Deleted {
		size = filterBatch
	}
	// The rounds grow, since the entries of a purged step lead nowhere, and can be many.
	for ; len(found) < query.Limit; size = min(4*size, 8*filterBatch) {
		entries, err := search(s.db, query.ofIndex(), size)
		if err == nil {
			found, err = s.filter(found, entries, query)
		}
		if err != nil || len(entries) == 0 {
			return found, err
		}
		if query.Before = entries[len(entries)-1].Seq; query.Before == 0 {
			break
		}
	}
	return found, nil
}

// filterPathIndex answers a query for deletes or moves, which the path index cannot tell from all other changes.
func (s *Store) filterPathIndex(query HistoryQuery) ([]Change, error) {
	if !query.Below {
		return s.filterInRounds(query, index.ByPath)
	}
	entries, err := index.ByPath(s.db, query.ofIndex(), math.MaxInt32) // each round would scan the whole folder
	if err != nil {
		return nil, err
	}
	return s.filter(nil, entries, query)
}

// filter adds to found, up to the query's limit, those of the entries' changes that the query wants.
func (s *Store) filter(found []Change, entries []index.Entry, query HistoryQuery) ([]Change, error) {
	decode := decodeChange
	if query.Deleted {
		decode = decodeIfDelete
	} else {
		found = slices.Grow(found, max(min(len(entries), query.Limit-len(found)), 0))
	}
	for batch := range slices.Chunk(entries, filterBatch) {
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
func decodeIfDelete(record, outcome []byte) (*Change, error) {
	head, err := schema.Decode[struct {
		Seq uint64 `cbor:"2,keyasint"`
		Op  Op     `cbor:"4,keyasint"`
	}](record)
	if err != nil || head.Op != OpDelete {
		return &Change{Seq: head.Seq}, err
	}
	return decodeChange(record, outcome)
}

// Similar returns the paths with versions that most resemble path.
func (s *Store) Similar(path string) ([]string, error) { return index.Similar(s.db, path) }

// A KeptQuery selects the entries of one folder by the start of their paths.
type KeptQuery struct {
	Prefix string // such as "src/ma"
	Limit  int
}

// Kept returns the entries of one folder, deleted or not, that have something to restore: their paths,
// in order, folders with a final slash. Past the limit only the last follows, to show what all start with.
func (s *Store) Kept(query KeptQuery) ([]string, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	return index.Kept(s.db, query.Prefix, query.Limit, func(entry index.Entry) (*disk.Entry, error) {
		change, err := s.bareChange(StepID(entry.Step), entry.Seq)
		if err != nil || change.Content == Purged || change.Content == Lost {
			return nil, ignoreNotFound(err) // it may have expired this instant
		}
		return change.Before, nil
	})
}

// Changes returns up to limit of a step's changes numbered below before, newest first.
func (s *Store) Changes(step StepID, before uint64, limit int) (changes []Change, err error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	if before != math.MaxUint64 {
		fault.Linger("next page")
	}
	err = s.scanChanges(decodeChange, step, before, func(change *Change) error {
		if changes = append(changes, *change); len(changes) >= limit {
			return kv.ErrStop
		}
		return nil
	})
	return changes, err
}

// A changeDecoder reads a change's record and that of its outcome.
type changeDecoder func(record, outcome []byte) (*Change, error)

// scanChanges visits a step's changes numbered below before, newest first.
func (s *Store) scanChanges(decode changeDecoder, step StepID, before uint64, visit func(*Change) error) error {
	var outcomeAt, outcome []byte // going backwards, an outcome comes just before its change
	r := kv.Range{Prefix: schema.Key(schema.ChangeTag, uint64(step)), From: outcomeKey(step, max(before, 1)-1), Reverse: true}
	return s.db.Scan(r, func(key, value []byte) error {
		if len(key) > changeKeySize {
			outcomeAt, outcome = append(outcomeAt[:0], key...), append(outcome[:0], value...)
			return nil
		}
		if !bytes.HasPrefix(outcomeAt, key) {
			outcome = outcome[:0]
		}
		change, err := decode(value, outcome)
		if err != nil {
			return err
		}
		return visit(change)
	})
}

func (s *Store) eachChange(step StepID, visit func(*Change) error) error {
	return s.scanChanges(decodeChange, step, math.MaxUint64, visit)
}

func decodeChange(record, outcome []byte) (*Change, error) {
	change, err := schema.Decode[Change](record)
	if err == nil && len(outcome) > 0 {
		change.After, err = schema.Decode[*Outcome](outcome)
	}
	if err == nil && !change.wellFormed() {
		err = fmt.Errorf("%w: change %d is not one that guardfs wrote", ErrDamaged, change.Seq)
	}
	return &change, err
}

// bareChange is [Store.change] without the outcome.
func (s *Store) bareChange(step StepID, seq uint64) (*Change, error) {
	record, err := s.db.Get(changeKey(step, seq))
	if err != nil || record == nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return decodeChange(record, nil)
}

func (s *Store) change(step StepID, seq uint64) (*Change, error) {
	change, err := s.bareChange(step, seq)
	if err != nil {
		return nil, err
	}
	outcome, err := schema.Get[*Outcome](s.db, outcomeKey(step, seq))
	change.After = cmp.Or(outcome, change.After)
	return change, ignoreNotFound(err)
}

// readChanges visits the changes that entries lead to, by their place among them.
// A change that was retracted or has expired since the search is passed over.
func (s *Store) readChanges(entries []index.Entry, visit func(int, *Change)) error {
	places, sorted := make([]int, len(entries)), make([]index.Entry, len(entries))
	for i := range places {
		places[i] = i
	}
	slices.SortFunc(places, func(a, b int) int { return cmp.Compare(entries[b].Seq, entries[a].Seq) })
	for i, place := range places {
		sorted[i] = entries[place]
	}
	return s.readChangesBy(decodeChange, sorted, func(i int, change *Change) { visit(places[i], change) })
}

// readChangesBy is readChanges for entries that are newest first.
func (s *Store) readChangesBy(decode changeDecoder, entries []index.Entry, visit func(int, *Change)) error {
	// Up to this far, reading on is cheaper than looking a change up.
	const reach = 4
	// Each look into a step that was purged would pass all that badger has left of its keys.
	exhausted := map[uint64]bool{}
	for next := 0; next < len(entries); {
		first, end := entries[next], next+1
		if exhausted[first.Step] {
			next++
			continue
		}
		for end < len(entries) && entries[end].Step == first.Step && entries[end-1].Seq-entries[end].Seq <= reach {
			end++
		}
		err := s.scanChanges(decode, StepID(first.Step), first.Seq+1, func(change *Change) error {
			for ; next < end && entries[next].Seq >= change.Seq; next++ {
				if entries[next].Seq == change.Seq {
					visit(next, change)
				}
			}
			if next == end {
				return kv.ErrStop
			}
			return nil
		})
		if err != nil {
			return err
		}
		if next < end {
			exhausted[first.Step], next = true, end
		}
	}
	return nil
}
