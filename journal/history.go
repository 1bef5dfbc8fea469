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
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// Changes implements [Journal].
func (s *Store) Changes(step StepID, before uint64, limit int) (changes []Change, err error) {
	if err := s.flush(); err != nil {
		return nil, err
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
		change, err := decodeChange(value, settled)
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

func (s *Store) change(step StepID, seq uint64) (*Change, error) {
	record, err := s.db.Get(changeKey(step, seq))
	if err != nil {
		return nil, err
	}
	if record == nil {
		return nil, ErrNotFound
	}
	settled, err := s.db.Get(outcomeKey(step, seq))
	if err != nil {
		return nil, err
	}
	return decodeChange(record, settled)
}

// History implements [Journal].
func (s *Store) History(query HistoryQuery) ([]Change, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	entries, err := s.searchIndex(query)
	if err != nil {
		return nil, err
	}
	changes := make([]Change, 0, len(entries))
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

func (s *Store) searchIndex(query HistoryQuery) (found []indexEntry, err error) {
	before := cmp.Or(query.Before, math.MaxUint64)
	wanted := func(entry indexEntry) bool {
		return entry.seq < before && entry.loss >= query.Only && entry.step < cmp.Or(query.BeforeStep, Newest)
	}
	own := kv.Range{Prefix: append(pathPrefix(query.Path), 0), From: pathKey(query.Path, before-1), Reverse: true}
	if query.After != 0 {
		own.From, own.Reverse = pathKey(query.Path, query.After+1), false
	}
	err = s.db.Scan(own, func(key, value []byte) error {
		if entry := parseIndexEntry(key, value); wanted(entry) {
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
	sift := func() {
		slices.SortFunc(found, func(a, b indexEntry) int { return cmp.Compare(b.seq, a.seq) })
		found = slices.CompactFunc(found, func(a, b indexEntry) bool { return a.seq == b.seq })
		found = found[:min(len(found), query.Limit)]
	}
	inside := pathPrefix(query.Path)
	if query.Path != "" {
		inside = append(inside, '/')
	}
	err = s.db.Scan(kv.Range{Prefix: inside}, func(key, value []byte) error {
		if entry := parseIndexEntry(key, value); wanted(entry) {
			if found = append(found, entry); len(found) > 2*query.Limit+1024 {
				sift()
			}
		}
		return nil
	})
	sift()
	return found, err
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
	change, err := s.change(step, seq)
	if err != nil {
		return -1, err
	}
	return s.openVersion(change)
}

func (s *Store) openVersion(change *Change) (int, error) {
	if change.Content != Kept {
		return -1, ErrNotFound
	}
	if change.Pooled != nil {
		return -1, errPooled
	}
	handle, err := s.versions.Find(change.version())
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	if stat, err := disk.StatFD(handle); err != nil || !stat.IsRegular() {
		return -1, fmt.Errorf("version %d is not a regular file: %w", change.Seq, unix.EINVAL)
	}
	return s.openToCopy(handle, "")
}
