package journal

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
)

// The first byte of a key says what it holds. Numbers are big-endian, so keys sort by them.
const (
	stepTag       = 's' // step -> Step
	changeTag     = 'c' // step, seq -> Change; with outcomeSuffix -> Outcome
	pathTag       = 'p' // path, 0, seq -> step, Loss, whether something was moved away
	folderTag     = 'd' // a span and its members -> nothing
	sessionTag    = 'x' // number -> Session
	checkpointTag = 'n' // name -> Checkpoint
	pinnedPathTag = 'q' // path -> nothing: what has this path is kept, even in a listed tree
	newestTag     = 'b' // disk.ID -> versionRef
	loanTag       = 'l' // -> loan
	markTag       = 'm' // -> mark
	totalsTag     = 't' // -> totals
	gapsTag       = 'i' // -> gaps

	rulingTag       = 'v' // number -> Ruling
	grantTag        = 'g' // a ruling's digest -> its number
	holdTag         = 'h' // step -> openHold
	conversationTag = 'a' // an agent's id for it -> conversation
	firedTag        = 'f' // agent -> when its hook last fired

	outcomeSuffix = 'o'
	changeKeySize = 17
)

func key(tag byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 2+8*len(numbers)), tag)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

func stepKey(step StepID) []byte { return key(stepTag, uint64(step)) }

func changeKey(step StepID, seq uint64) []byte { return key(changeTag, uint64(step), seq) }

func outcomeKey(step StepID, seq uint64) []byte { return append(changeKey(step, seq), outcomeSuffix) }

// sessionKey gives what is no session's id the number 0, which none has.
func sessionKey(id string) []byte {
	number, _ := strconv.ParseUint(strings.TrimPrefix(id, "s"), 10, 64)
	return key(sessionTag, number)
}

func pathPrefix(path string) []byte { return append(key(pathTag), path...) }

// insidePrefix starts the keys of all paths below a folder.
func insidePrefix(folder string) []byte {
	if folder == "" {
		return key(pathTag)
	}
	return append(pathPrefix(folder), '/')
}

func pathKey(path string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(pathPrefix(path), 0), seq)
}

func newestKey(id disk.ID) []byte {
	return key(newestTag, id.Inode, uint64(id.Birth.Sec), uint64(id.Birth.Nsec))
}

func pinnedPathKey(path string) []byte { return append(key(pinnedPathTag), path...) }

func holdKey(step StepID) []byte { return key(holdTag, uint64(step)) }

func checkpointKey(name string) []byte { return append(key(checkpointTag), name...) }

func conversationKey(id string) []byte { return append(key(conversationTag), id...) }

func firedKey(agent string) []byte { return append(key(firedTag), agent...) }

func grantKey(digest string) []byte { return append(key(grantTag), digest...) }

// indexEntry is one key and value of the path index.
type indexEntry struct {
	path []byte
	seq  uint64
	step StepID
	loss Loss
	// moved means that the change may have moved something away from the path. An entry without that byte leaves it open.
	moved bool
}

func parseIndexEntry(key, value []byte) indexEntry {
	if len(key) < 10 || len(value) < 9 {
		return indexEntry{} // it leads to no change
	}
	return indexEntry{
		path:  key[1 : len(key)-9],
		seq:   binary.BigEndian.Uint64(key[len(key)-8:]),
		step:  StepID(binary.BigEndian.Uint64(value)),
		loss:  Loss(value[8]),
		moved: len(value) == 9 && Loss(value[8]) == NoLoss || len(value) > 9 && value[9] != 0,
	}
}

// writes returns the record of a change and its entries in the path index.
func (c *Change) writes(kind Kind) []kv.Write {
	entry := func(path string, loss Loss) kv.Write {
		var moved byte
		if kind != KindHousekeeping && slices.Contains(c.Vacated(), path) {
			moved = 1
		}
		return kv.Write{Key: pathKey(path, c.Seq), Value: append(binary.BigEndian.AppendUint64(nil, uint64(c.Step)), byte(loss), moved)}
	}
	loss := c.loss()
	if kind == KindHousekeeping {
		loss = NoLoss
	}
	writes := []kv.Write{put(changeKey(c.Step, c.Seq), c), entry(c.Path, loss)}
	if c.From != "" && c.From != c.Path {
		writes = append(writes, entry(c.From, NoLoss))
	}
	return writes
}

// erasures is the inverse of writes.
func (c *Change) erasures() []kv.Write {
	erasures := []kv.Write{{Key: pathKey(c.Path, c.Seq)}}
	if c.From != "" {
		erasures = append(erasures, kv.Write{Key: pathKey(c.From, c.Seq)})
	}
	return append(erasures, kv.Write{Key: outcomeKey(c.Step, c.Seq)}, kv.Write{Key: changeKey(c.Step, c.Seq)})
}

// Names are bytes, so strings are stored as CBOR byte strings.
var (
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoder, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: 1 << 30}.DecMode()
)

func put(key []byte, record any) kv.Write {
	value, err := encoder.Marshal(record)
	if err != nil {
		panic(err) // every record type can be encoded
	}
	return kv.Write{Key: key, Value: value}
}

func decode[T any](value []byte) (T, error) {
	var record T
	if err := decoder.Unmarshal(value, &record); err != nil {
		return record, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return record, nil
}

func get[T any](db *kv.DB, key []byte) (T, error) {
	value, err := db.Get(key)
	if err == nil && value == nil {
		err = ErrNotFound
	}
	if err != nil {
		var none T
		return none, err
	}
	return decode[T](value)
}

// scan visits the records of one type in a range.
func scan[T any](db *kv.DB, r kv.Range, visit func(T) error) error {
	return db.Scan(r, func(_, value []byte) error {
		record, err := decode[T](value)
		if err != nil {
			return err
		}
		return visit(record)
	})
}

// newestRecords returns up to limit of the records with this tag that are numbered below before, newest first.
func newestRecords[T any](db *kv.DB, tag byte, before uint64, limit int) (records []T, err error) {
	err = scan(db, kv.Range{Prefix: key(tag), From: key(tag, max(before, 1)-1), Reverse: true}, func(record T) error {
		if records = append(records, record); len(records) >= limit {
			return kv.ErrStop
		}
		return nil
	})
	return records, err
}

// nextNumber returns the number after that of the newest record with this tag, or 1.
func nextNumber(db *kv.DB, tag byte) (uint64, error) {
	next := uint64(1)
	err := db.Scan(kv.Range{Prefix: key(tag), Reverse: true}, func(key, _ []byte) error {
		next = binary.BigEndian.Uint64(key[1:]) + 1
		return kv.ErrStop
	})
	return next, err
}
