package journal

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/index"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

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
