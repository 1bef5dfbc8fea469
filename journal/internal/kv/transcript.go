package kv

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// A Transcript is a file of the writes to a database in memory, from which the one on disk can get them later.
type Transcript struct {
	// Batches are those that it had when it was read. Torn means that it went on, with what is not whole.
	Batches [][]Write
	Torn    bool

	mu   sync.Mutex
	file *os.File
	size int64
}

// ReadTranscript takes over a file.
func ReadTranscript(file *os.File) (*Transcript, error) {
	t := &Transcript{file: file}
	rest, err := io.ReadAll(file)
	for len(rest) >= entryHeader {
		size, sum, body := binary.BigEndian.Uint32(rest), binary.BigEndian.Uint32(rest[4:]), rest[entryHeader:]
		var batch []Write
		if uint64(size) > uint64(len(body)) || crc32.Checksum(body[:size], castagnoli) != sum || cbor.Unmarshal(body[:size], &batch) != nil {
			break
		}
		t.Batches, t.size, rest = append(t.Batches, batch), t.size+entryHeader+int64(size), body[size:]
	}
	t.Torn = len(rest) > 0
	return t, err
}

// Append adds a batch, whole or not at all.
func (t *Transcript) Append(writes []Write) error {
	body, err := cbor.Marshal(writes)
	if err != nil {
		return err
	}
	entry := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(body))), crc32.Checksum(body, castagnoli))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Torn {
		if err := t.file.Truncate(t.size); err != nil {
			return err
		}
	}
	written, err := t.file.WriteAt(append(entry, body...), t.size)
	if t.Torn = err != nil; err == nil {
		t.size += int64(written)
	}
	return err
}

// Sync makes the batches survive a power cut. A nil Transcript has none.
func (t *Transcript) Sync() error {
	if t == nil {
		return nil
	}
	return t.file.Sync()
}

// Size is that of the batches that are whole.
func (t *Transcript) Size() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.size
}

// Close closes the file.
func (t *Transcript) Close() error { return t.file.Close() }

// Replay makes the writes that a transcript had when it was read. To make them twice does no harm.
func (db *DB) Replay(t *Transcript) error {
	const most = 256 // writes at a time, for which the log has its blocks
	for writes := range slices.Chunk(slices.Concat(t.Batches...), most) {
		if err := errors.Join(db.Apply(writes...), db.AllocateLog()); err != nil {
			return err
		}
	}
	return nil
}

// Transcribe has a database in memory add each write to a transcript first. Nothing else may be at work.
func (db *DB) Transcribe(t *Transcript) { db.transcript = t }
