package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// Changes implements [Journal].
func (s *Store) Changes(step StepID, before uint64, limit int) (changes []Change, err error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	if before != math.MaxUint64 {
		fault.Linger("next page")
	}
	err = s.scanChanges(step, before, func(change *Change) error {
		if changes = append(changes, *change); len(changes) >= limit {
			return kv.ErrStop
		}
		return nil
	})
	return changes, err
}

// scanChanges visits a step's changes numbered below before, newest first.
func (s *Store) scanChanges(step StepID, before uint64, visit func(*Change) error) error {
	return s.scanChangesBy(decodeChange, step, before, visit)
}

// A changeDecoder reads a change's record and that of its outcome.
type changeDecoder func(record, settled []byte) (*Change, error)

func (s *Store) scanChangesBy(decode changeDecoder, step StepID, before uint64, visit func(*Change) error) error {
	var settledKey, settled []byte // going backwards, an outcome comes just before its change
	r := kv.Range{Prefix: key(changeTag, uint64(step)), From: outcomeKey(step, max(before, 1)-1), Reverse: true}
	return s.db.Scan(r, func(key, value []byte) error {
		if len(key) > changeKeySize {
			settledKey, settled = append(settledKey[:0], key...), append(settled[:0], value...)
			return nil
		}
		if !bytes.HasPrefix(settledKey, key) {
			settled = settled[:0]
		}
		change, err := decode(value, settled)
		if err != nil {
			return err
		}
		return visit(change)
	})
}

func (s *Store) eachChange(step StepID, visit func(*Change) error) error {
	return s.scanChanges(step, math.MaxUint64, visit)
}

func decodeChange(record, settled []byte) (*Change, error) {
	change, err := decode[Change](record)
	if err == nil && len(settled) > 0 {
		change.After, err = decode[*Outcome](settled)
	}
	if err == nil && !change.wellFormed() {
		err = fmt.Errorf("%w: change %d is not one that guardfs wrote", ErrDamaged, change.Seq)
	}
	return &change, err
}

// wellFormed holds for all that guardfs writes. A store can also arrive with a
// clone, and must not lead a restore out of the workspace or into the store.
func (c *Change) wellFormed() bool {
	for _, path := range []string{c.Path, c.From} {
		if !disk.IsLocal(path) || c.Op != OpRefuse && disk.Within(path, policy.StoreName) {
			return false
		}
	}
	if to := c.Return; c.Content == Returned && (to == nil || to.Seq <= c.Seq || !disk.IsLocal(to.Path) || disk.Within(to.Path, policy.StoreName)) {
		return false
	}
	switch c.Op {
	case OpDelete, OpOverwrite, OpAppend:
		return c.Before != nil && c.Path != ""
	case OpSetAttrs:
		return c.Before != nil
	case OpHold:
		return c.Path != "" && (c.Before != nil || c.Content == NotKept)
	case OpRename, OpExchange:
		return c.After != nil && c.Path != "" && c.From != "" && !disk.Within(c.Path, c.From) && (c.Before != nil || c.Op == OpRename && c.Content == NotKept)
	}
	return c.Content == NotKept && (c.Path != "" || c.Op == OpRefuse)
}

// record is [Store.change] without the outcome.
func (s *Store) record(step StepID, seq uint64) (*Change, error) {
	record, err := s.db.Get(changeKey(step, seq))
	if err != nil || record == nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return decodeChange(record, nil)
}

func (s *Store) change(step StepID, seq uint64) (*Change, error) {
	record, err := s.db.Get(changeKey(step, seq))
	if err != nil || record == nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	settled, err := s.db.Get(outcomeKey(step, seq))
	if err != nil {
		return nil, err
	}
	return decodeChange(record, settled)
}

// readChanges visits the changes that entries lead to, by their place among them. The entries
// are newest first. A change that was retracted or has expired since the search is passed over.
func (s *Store) readChanges(entries []indexEntry, visit func(int, *Change)) error {
	return s.readChangesBy(decodeChange, entries, visit)
}

func (s *Store) readChangesBy(decode changeDecoder, entries []indexEntry, visit func(int, *Change)) error {
	// Up to this far, reading on is cheaper than looking a change up.
	const reach = 4
	for next := 0; next < len(entries); {
		first, end := entries[next], next+1
		for end < len(entries) && entries[end].step == first.step && entries[end-1].seq-entries[end].seq <= reach {
			end++
		}
		err := s.scanChangesBy(decode, first.step, first.seq+1, func(change *Change) error {
			for ; next < end && entries[next].seq >= change.Seq; next++ {
				if entries[next].seq == change.Seq {
					visit(next, change)
				}
			}
			if next == end {
				return kv.ErrStop
			}
			return nil
		})
		if next = end; err != nil {
			return err
		}
	}
	return nil
}

// History implements [Journal].
func (s *Store) History(query HistoryQuery) ([]Change, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	if query.Pattern != "" {
		return s.matching(query)
	}
	if !query.Below || query.Only == NoLoss || !s.hasFolderIndex() {
		return s.byPathIndex(query)
	}
	changes, err := s.lossesBelow(query)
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
	if query.Deleted {
		return s.deletions(query)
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
	return entry.seq < cmp.Or(query.Before, math.MaxUint64) && entry.loss >= query.Only && entry.step < cmp.Or(query.BeforeStep, Newest)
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

// Similar implements [Journal].
func (s *Store) Similar(path string) ([]string, error) {
	const most = 5
	type candidate struct {
		path     string
		distance int
	}
	var nearest []candidate
	var previous string
	err := s.db.Scan(kv.Range{Prefix: key(pathTag)}, func(key, value []byte) error {
		entry := parseIndexEntry(key, value)
		if entry.loss != ContentLoss || string(entry.path) == previous {
			return nil
		}
		previous = string(entry.path)
		if distance, near := resemblance(path, previous); near {
			nearest = append(nearest, candidate{previous, distance})
			slices.SortStableFunc(nearest, func(a, b candidate) int { return a.distance - b.distance })
			nearest = nearest[:min(len(nearest), most)]
		}
		return nil
	})
	paths := make([]string, len(nearest))
	for i, candidate := range nearest {
		paths[i] = candidate.path
	}
	return paths, err
}

// resemblance goes by the file's name, since its folder is what people misremember.
func resemblance(asked, kept string) (distance int, near bool) {
	if strings.Contains("/"+kept, "/.git/") && !strings.Contains(asked, ".git") {
		return 0, false
	}
	askedDir, askedName := disk.Split(strings.ToLower(asked))
	keptDir, keptName := disk.Split(strings.ToLower(kept))
	tolerated := max(len(askedName)/3, 1) + 1
	distance = levenshtein.ComputeDistance(askedName, keptName)
	if len(askedName) >= 3 && strings.Contains(keptName, askedName) {
		distance = min(distance, tolerated)
	}
	near = distance <= tolerated
	if distance *= 2; askedDir != keptDir {
		distance++
	}
	return distance, near
}

// OpenVersion implements [Journal].
func (s *Store) OpenVersion(step StepID, seq uint64) (int, error) {
	change, err := s.record(step, seq)
	if err != nil {
		return -1, err
	}
	fd, _, err := s.openVersion(change)
	return fd, err
}

func (s *Store) openVersion(change *Change) (fd int, size int64, err error) {
	if change.Content != Kept {
		return -1, 0, ErrNotFound
	}
	if change.Pooled != nil {
		return -1, 0, errPooled
	}
	if fd, stat, err := s.versions.Read(change.version()); err == nil {
		return fd, stat.Size, nil
	}
	handle, err := s.versions.Find(change.version())
	if err != nil {
		return -1, 0, err
	}
	defer unix.Close(handle)
	stat, err := disk.StatFD(handle)
	if err != nil || !stat.IsRegular() {
		return -1, 0, fmt.Errorf("version %d is not a regular file: %w", change.Seq, unix.EINVAL)
	}
	fd, err = s.openToCopy(handle, "")
	return fd, stat.Size, err
}
