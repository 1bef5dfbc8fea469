package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// The folder index lists, in the order of their numbers, the changes that cost
// a path below a folder something, and apart from them those that moved something away from one. It may list too much, but never too little:
// two folders can share a hash, and an entry stays until its step has expired.

// spanLength is how many consecutive change numbers one entry stands for.
const spanLength = 64

// A span is the changes of one step and rank, below one folder, whose numbers are close.
type span struct {
	folder uint64
	first  uint64 // a multiple of spanLength
	step   StepID
	loss   Loss
}

// spanKey has the members, one bit each, in the key, so that no entry replaces another.
func spanKey(s span, members uint64) []byte {
	return schema.Key(schema.FolderTag, s.folder, s.first, uint64(s.step), uint64(s.loss), members)
}

func parseSpanKey(key []byte) (s span, members uint64) {
	if len(key) != 1+5*8 {
		return span{}, 0
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(key[1+8*i:]) }
	return span{number(0), number(1), StepID(number(2)), Loss(number(3))}, number(4)
}

func folderHash(path string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(path))
	return hash.Sum64()
}

// movesHash stands for a folder in the entries of moves. No path has a zero byte.
func movesHash(path string) uint64 { return folderHash(path + "\x00") }

// spans are entries of the folder index in the making, each with its members.
type spans map[span]uint64

func (all spans) add(entry indexEntry) {
	hash := folderHash
	if entry.moved {
		hash = movesHash
	} else if entry.loss == NoLoss {
		return
	}
	for path := string(entry.path); path != ""; {
		path, _ = disk.Split(path)
		all[span{hash(path), entry.seq - entry.seq%spanLength, entry.step, entry.loss}] |= 1 << (entry.seq % spanLength)
	}
}

func (all spans) writes() (entries []kv.Write) {
	for s, members := range all {
		entries = append(entries, kv.Write{Key: spanKey(s, members), Value: []byte{}})
	}
	return entries
}

// indexFolders is the [kv.Index] that follows the path index. A batch of changes
// mostly shares its folders, so it takes few entries, and no request waits for them.
func indexFolders(writes []kv.Write) []kv.Write {
	all := spans{}
	for _, write := range writes {
		if write.Key[0] == schema.PathTag {
			all.add(parseIndexEntry(write.Key, write.Value))
		}
	}
	return all.writes()
}

// hasFolderIndex reports whether that index is complete. Until it is, the path index serves.
func (s *Store) hasFolderIndex() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mark.FoldersIndexed
}

// completeFolderIndex adds what the folder index may lack. It gives way to Close, and waits for a disk with room.
func (s *Store) completeFolderIndex() error {
	if s.hasFolderIndex() {
		return nil
	}
	all := spans{}
	err := s.db.Scan(kv.Range{Prefix: schema.Key(schema.PathTag)}, func(key, value []byte) error {
		if s.closing.Load() {
			return kv.ErrStop
		}
		all.add(parseIndexEntry(key, value))
		return nil
	})
	const entrySize = 128 // generously, in the log and then in a table
	if err != nil || s.closing.Load() || s.space.Spend(int64(len(all))*entrySize) != nil {
		return err
	}
	for batch := range slices.Chunk(all.writes(), writeBatch) {
		if err := s.write(batch...); err != nil || s.closing.Load() {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mark.FoldersIndexed = true
	s.syncSoon()
	return nil
}

// searchFolderIndex can return fewer than limit with more to come, since a change that was rewritten may be listed twice.
func (s *Store) searchFolderIndex(query HistoryQuery, limit int) (found []indexEntry, err error) {
	folder, before, reached := folderHash(query.Path), cmp.Or(query.Before, math.MaxUint64), uint64(0)
	if query.Moved {
		folder = movesHash(query.Path)
	}
	r := kv.Range{Prefix: schema.Key(schema.FolderTag, folder), From: schema.Key(schema.FolderTag, folder, before), Reverse: true}
	err = s.db.Scan(r, func(key, _ []byte) error {
		span, members := parseSpanKey(key)
		// The entries for the same numbers are in no useful order, so all of them are read.
		if span.first != reached {
			if len(found) >= limit {
				return kv.ErrStop
			}
			reached = span.first
		}
		for ; members != 0; members &= members - 1 {
			entry := indexEntry{seq: span.first + uint64(bits.TrailingZeros64(members)), step: span.step, loss: span.loss, moved: query.Moved}
			if query.selects(entry) {
				found = append(found, entry)
			}
		}
		return nil
	})
	found = newestEntries(found, len(found))
	// A number that a crash took back is given out again, and the next round would pass over its other entry.
	for limit < len(found) && found[limit].seq == found[limit-1].seq {
		limit++
	}
	return found[:min(len(found), limit)], err
}

// trimFolderIndex erases the entries of the steps below unexpired. It gives way to Close.
func (s *Store) trimFolderIndex(unexpired StepID) error {
	var erasures []kv.Write
	err := s.db.Scan(kv.Range{Prefix: schema.Key(schema.FolderTag)}, func(key, _ []byte) (err error) {
		if s.closing.Load() {
			return kv.ErrStop
		}
		if span, members := parseSpanKey(key); members != 0 && span.step < unexpired {
			if erasures = append(erasures, kv.Write{Key: bytes.Clone(key)}); len(erasures) == writeBatch {
				err, erasures = s.write(erasures...), nil
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.write(erasures...)
}
