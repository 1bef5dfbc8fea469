package journal

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

const (
	outcomeSuffix = 'o'
	changeKeySize = 17
)

func stepKey(step StepID) []byte { return schema.Key(schema.StepTag, uint64(step)) }

func changeKey(step StepID, seq uint64) []byte {
	return schema.Key(schema.ChangeTag, uint64(step), seq)
}

func outcomeKey(step StepID, seq uint64) []byte { return append(changeKey(step, seq), outcomeSuffix) }

// sessionKey gives what is no session's id the number 0, which none has.
func sessionKey(id string) []byte {
	number, _ := strconv.ParseUint(strings.TrimPrefix(id, "s"), 10, 64)
	return schema.Key(schema.SessionTag, number)
}

func pathPrefix(path string) []byte { return append(schema.Key(schema.PathTag), path...) }

// insidePrefix starts the keys of all paths below a folder.
func insidePrefix(folder string) []byte {
	if folder == "" {
		return schema.Key(schema.PathTag)
	}
	return append(pathPrefix(folder), '/')
}

func pathKey(path string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(pathPrefix(path), 0), seq)
}

func newestKey(id disk.ID) []byte {
	return schema.Key(schema.NewestTag, id.Inode, uint64(id.Birth.Sec), uint64(id.Birth.Nsec))
}

func pinnedPathKey(path string) []byte { return append(schema.Key(schema.PinnedPathTag), path...) }

func holdKey(step StepID) []byte { return schema.Key(schema.HoldTag, uint64(step)) }

func checkpointKey(name string) []byte { return append(schema.Key(schema.CheckpointTag), name...) }

func conversationKey(id string) []byte { return append(schema.Key(schema.ConversationTag), id...) }

func hookTimeKey(agent string) []byte { return append(schema.Key(schema.HookTimeTag), agent...) }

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
	writes := []kv.Write{schema.Put(changeKey(c.Step, c.Seq), c), entry(c.Path, loss)}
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
