package versions

import (
	"cmp"
	"fmt"
	"log"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/versions/internal/pool"
)

// A block of a pool lives as long as any index in the quarantine names it. The records have
// no say in that, so no mistake in them can cost a block.

// census counts the blocks of every index, in the given order. It returns, by each
// one's key, the size of the blocks which none before it has.
func (s *Store) census(order func(a, b Key) int) (*pool.Census, map[Key]int64, error) {
	census, err := s.pools.Census()
	if err != nil || census.Empty() {
		return census, nil, err
	}
	steps, _, err := s.Steps()
	if err != nil {
		return nil, nil, err
	}
	var keys []Key
	for _, step := range steps {
		versions, _, err := s.Versions(step)
		if err != nil {
			return nil, nil, err
		}
		for _, key := range versions {
			if key.Cause == Indexed {
				keys = append(keys, key)
			}
		}
	}
	shares := map[Key]int64{}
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

func newestFirst(a, b Key) int {
	return cmp.Or(cmp.Compare(b.Step, a.Step), cmp.Compare(b.Seq, a.Seq))
}

// Sweep destroys the blocks that no version needs any more.
func (s *Store) Sweep() error {
	s.pooling.Lock()
	defer s.pooling.Unlock()
	census, _, err := s.census(newestFirst)
	if err != nil || census.Empty() {
		return err
	}
	// No power cut may bring back an index whose blocks are gone.
	if err := s.Commit(); err != nil {
		return err
	}
	if err := census.Sweep(); err != nil {
		return err
	}
	return s.Commit()
}

// TrySweep is for where a failure costs only disk space, until the next sweep.
func (s *Store) TrySweep() {
	if s.frozen {
		return
	}
	if err := s.Sweep(); err != nil {
		log.Print(err)
	}
}

// Shares returns how much of the pools comes free with each version, if they go oldest first.
// If that cannot be told, nothing would be freed either.
func (s *Store) Shares() map[Key]int64 {
	_, shares, _ := s.census(newestFirst)
	return shares
}

// ShareOf returns how much of the pools only these versions need.
func (s *Store) ShareOf(doomed map[Key]bool) (bytes int64) {
	if len(doomed) == 0 {
		return 0
	}
	rank := map[bool]int{true: 1} // they come last
	_, shares, _ := s.census(func(a, b Key) int { return cmp.Compare(rank[doomed[a]], rank[doomed[b]]) })
	for key := range doomed {
		bytes += shares[key]
	}
	return bytes
}
