package journal

import (
	"cmp"
	"fmt"
	"log"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/internal/pool"
	"guardfs/journal/internal/quarantine"
)

// A block of a pool lives as long as any index in the quarantine names it. The records have
// no say in that, so no mistake in them can cost a block.

// census counts the blocks of every index, in the given order. It returns, by each
// one's key, the size of the blocks which none before it has.
func (s *Store) census(order func(a, b quarantine.Key) int) (*pool.Census, map[quarantine.Key]int64, error) {
	census, err := s.pools().Census()
	if err != nil || census.Empty() {
		return census, nil, err
	}
	steps, _, err := s.versions.Steps()
	if err != nil {
		return nil, nil, err
	}
	var keys []quarantine.Key
	for _, step := range steps {
		versions, _, err := s.versions.Versions(step)
		if err != nil {
			return nil, nil, err
		}
		for _, key := range versions {
			if key.Cause == quarantine.Pooled {
				keys = append(keys, key)
			}
		}
	}
	shares := map[quarantine.Key]int64{}
	slices.SortFunc(keys, order)
	for _, key := range keys {
		index, _, err := s.readIndex(key)
		if disk.Absent(err) {
			continue // its change was retracted meanwhile
		} else if err != nil {
			return nil, nil, fmt.Errorf("no blocks of big files are freed while version %d cannot be read (%w); run `guardfs fsck`", key.Seq, err)
		}
		shares[key] = census.Count(index)
	}
	return census, shares, nil
}

func newestFirst(a, b quarantine.Key) int {
	return cmp.Or(cmp.Compare(b.Step, a.Step), cmp.Compare(b.Seq, a.Seq))
}

// sweep destroys the blocks that no version needs any more.
func (s *Store) sweep() error {
	s.pooling.Lock()
	defer s.pooling.Unlock()
	census, _, err := s.census(newestFirst)
	if err != nil || census.Empty() {
		return err
	}
	// No power cut may bring back an index whose blocks are gone.
	if err := s.versions.Commit(); err != nil {
		return err
	}
	if err := census.Sweep(); err != nil {
		return err
	}
	return s.versions.Commit()
}

// trySweep is for where a failure costs only disk space, until the next sweep.
func (s *Store) trySweep() {
	if s.frozen {
		return
	}
	if err := s.sweep(); err != nil {
		log.Print(err)
	}
}

// pooledBytes returns how much of the pools comes free with each step, if steps go oldest first.
// If that cannot be told, nothing would be freed either.
func (s *Store) pooledBytes() map[StepID]int64 {
	_, shares, _ := s.census(newestFirst)
	bytes := map[StepID]int64{}
	for key, share := range shares {
		bytes[StepID(key.Step)] += share
	}
	return bytes
}

// pooledBytesOf returns how much of the pools only these versions need.
func (s *Store) pooledBytesOf(doomed map[quarantine.Key]bool) (bytes int64) {
	if len(doomed) == 0 {
		return 0
	}
	rank := map[bool]int{true: 1} // they come last
	_, shares, _ := s.census(func(a, b quarantine.Key) int { return cmp.Compare(rank[doomed[a]], rank[doomed[b]]) })
	for key := range doomed {
		bytes += shares[key]
	}
	return bytes
}
