package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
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
	step   uint64
	loss   uint8
}

// spanKey has the members, one bit each, in the key, so that no entry replaces another.
func spanKey(s span, members uint64) []byte {
	return schema.Key(schema.FolderTag, s.folder, s.first, s.step, uint64(s.loss), members)
}

func parseSpanKey(key []byte) (s span, members uint64) {
	if len(key) != 1+5*8 {
		return span{}, 0
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(key[1+8*i:]) }
	return span{number(0), number(1), number(2), uint8(number(3))}, number(4)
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

func (all spans) add(entry Entry) {
	hash := folderHash
	if entry.Moved {
		hash = movesHash
	} else if entry.Loss == NoLoss {
		return
	}
	for path := string(entry.Path); path != ""; {
		path, _ = disk.Split(path)
		all[span{hash(path), entry.Seq - entry.Seq%spanLength, entry.Step, entry.Loss}] |= 1 << (entry.Seq % spanLength)
	}
}

func (all spans) writes() (entries []kv.Write) {
	for s, members := range all {
		entries = append(entries, kv.Write{Key: spanKey(s, members), Value: []byte{}})
	}
	return entries
}

// Folders is the [kv.Index] that follows the path index. A batch of changes
// mostly shares its folders, so it takes few entries, and no request waits for them.
func Folders(writes []kv.Write) []kv.Write {
	all := spans{}
	for _, write := range writes {
		if write.Key[0] == schema.PathTag {
			all.add(parseEntry(write.Key, write.Value))
		}
	}
	return all.writes()
}

// Revision rises when the folder index comes to list more. What a program of another revision wrote may be missing from it.
const Revision = 1

// completeKey exists once the folder index has all that the path index has. A rebuilt journal lacks it.
var completeKey = []byte{schema.FolderTag}

// Incomplete returns the write after which [CompleteFolders] must run again.
func Incomplete() kv.Write { return kv.Write{Key: completeKey} }

// HasFolders reports whether [ByFolder] may be used.
func HasFolders(db *kv.DB) bool {
	value, _ := db.Get(completeKey)
	return value != nil
}

// CompleteFolders adds what the folder index may lack, if spend finds room for it.
func CompleteFolders(db *kv.DB, write func(...kv.Write) error, spend func(bytes int64) error) error {
	if HasFolders(db) {
		return nil
	}
	all := spans{}
	err := db.Scan(kv.Range{Prefix: schema.Key(schema.PathTag)}, func(key, value []byte) error {
		all.add(parseEntry(key, value))
		return nil
	})
	if err == nil && len(all) > 0 {
		const entrySize = 128 // generously, in the log and then in a table
		err = spend(int64(len(all)) * entrySize)
		for batch := range slices.Chunk(all.writes(), schema.WriteBatch) {
			if err == nil {
				err = write(batch...)
			}
		}
		err = errors.Join(err, db.Sync())
	}
	if err != nil {
		return err
	}
	return write(kv.Write{Key: completeKey, Value: []byte{1}})
}

// ByFolder can return fewer than limit with more to come, since a change that was rewritten may be listed twice.
func ByFolder(db *kv.DB, query Query, limit int) (found []Entry, err error) {
	folder, before, reached := folderHash(query.Path), cmp.Or(query.Before, math.MaxUint64), uint64(0)
	if query.Moved {
		folder = movesHash(query.Path)
	}
	r := kv.Range{Prefix: schema.Key(schema.FolderTag, folder), From: schema.Key(schema.FolderTag, folder, before), Reverse: true}
	err = db.Scan(r, func(key, _ []byte) error {
		span, members := parseSpanKey(key)
		// The entries for the same numbers are in no useful order, so all of them are read.
		if span.first != reached {
			if len(found) >= limit {
				return kv.ErrStop
			}
			reached = span.first
		}
		for ; members != 0; members &= members - 1 {
			entry := Entry{Seq: span.first + uint64(bits.TrailingZeros64(members)), Step: span.step, Loss: span.loss, Moved: query.Moved}
			if query.selects(entry) {
				found = append(found, entry)
			}
		}
		return nil
	})
	found = newestEntries(found, len(found))
	// A number that a crash took back is given out again, and the next round would pass over its other entry.
	for limit < len(found) && found[limit].Seq == found[limit-1].Seq {
		limit++
	}
	return found[:min(len(found), limit)], err
}

// TrimFolders erases the entries of the steps below unexpired, for as long as it is not told to stop.
func TrimFolders(db *kv.DB, write func(...kv.Write) error, unexpired uint64, stop func() bool) error {
	var erasures []kv.Write
	err := db.Scan(kv.Range{Prefix: schema.Key(schema.FolderTag)}, func(key, _ []byte) (err error) {
		if stop() {
			return kv.ErrStop
		}
		if span, members := parseSpanKey(key); members != 0 && span.step < unexpired {
			if erasures = append(erasures, kv.Write{Key: bytes.Clone(key)}); len(erasures) == schema.WriteBatch {
				err, erasures = write(erasures...), nil
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return write(erasures...)
}
