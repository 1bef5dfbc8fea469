// Package pool stores the versions of a big file so that they share the blocks that they have in common.
//
// A pool is a file of blocks, which is only ever added to. A version is an [Index], which says where
// in one pool each of its blocks is. No index depends on another, so the hundredth version is read
// like the first, and any of them can be destroyed.
//
// A block is shared only after its bytes were compared. Nothing relies on knowing what happened to
// the file between two versions.
package pool

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sort"

	"github.com/fxamacker/cbor/v2"

	"guardfs/internal/disk"
)

// The cbor numbers and the block size are the store's format.
const blockSize = 4096

// ErrDamaged means that an index, or the blocks that it names, are not as they were written.
var ErrDamaged = errors.New("its blocks in the store are damaged")

// An Index is one version of a file.
type Index struct {
	Pool  uint64     `cbor:"1,keyasint"`
	Entry disk.Entry `cbor:"2,keyasint"`
	// Extents are in the file's order. What none of them covers is zeros.
	Extents []extent `cbor:"3,keyasint"`
	// Sum is the CRC-32C of the extents' blocks. The file's last block is filled up with zeros.
	Sum uint32 `cbor:"4,keyasint"`
}

// An extent says that Count blocks of the file, from Block on, are in the pool from block At on.
type extent struct {
	_                struct{} `cbor:",toarray"`
	Block, Count, At int64
}

func blocksIn(size int64) int64 { return (size + blockSize - 1) / blockSize }

// Names and attributes are bytes, and need not be UTF-8.
var (
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoder, _ = cbor.DecOptions{ByteStringToString: cbor.ByteStringToStringAllowed, MaxArrayElements: 1 << 30}.DecMode()
)

// The table is made at first use, so that it costs a hook nothing.
func checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

// Encode returns the content of an index file: the index, and its checksum.
func (x *Index) Encode() []byte {
	data, err := encoder.Marshal(x)
	if err != nil {
		panic(err) // every index can be encoded
	}
	return binary.BigEndian.AppendUint32(data, checksum(0, data))
}

// ReadIndex reads the index file behind fd.
func ReadIndex(fd int) (*Index, error) {
	stat, err := disk.StatFD(fd)
	if err != nil {
		return nil, err
	}
	if stat.Size < crc32.Size || stat.Size > 1<<30 {
		return nil, ErrDamaged
	}
	data := make([]byte, stat.Size)
	if err := disk.ReadAt(fd, data, 0); err != nil {
		return nil, err
	}
	body, sum := data[:len(data)-crc32.Size], data[len(data)-crc32.Size:]
	x := &Index{}
	if checksum(0, body) != binary.BigEndian.Uint32(sum) || decoder.Unmarshal(body, x) != nil || !x.wellFormed() {
		return nil, ErrDamaged
	}
	return x, nil
}

// wellFormed holds for all that guardfs writes. A store can also arrive with a clone.
func (x *Index) wellFormed() bool {
	const most = 1 << 48 // blocks, so that no offset overflows
	var next int64
	for _, e := range x.Extents {
		if e.Block < next || e.Count < 1 || e.At < 0 || max(e.Block, e.Count, e.At) > most {
			return false
		}
		next = e.Block + e.Count
	}
	return x.Entry.IsRegular() && x.Entry.Size >= 0 && next <= blocksIn(x.Entry.Size)
}

// add appends one block, which comes after all others in the file.
func (x *Index) add(block, at int64) {
	if n := len(x.Extents); n > 0 {
		if last := &x.Extents[n-1]; last.Block+last.Count == block && last.At+last.Count == at {
			last.Count++
			return
		}
	}
	x.Extents = append(x.Extents, extent{Block: block, Count: 1, At: at})
}

// from returns the extents that reach a block of the file, or lie beyond it.
func (x *Index) from(block int64) []extent {
	return x.Extents[sort.Search(len(x.Extents), func(i int) bool { return x.Extents[i].Block+x.Extents[i].Count > block }):]
}

// NextData returns offset, or if a hole is there, its end.
func (x *Index) NextData(offset int64) int64 {
	if rest := x.from(offset / blockSize); len(rest) > 0 {
		return max(offset, rest[0].Block*blockSize)
	}
	return max(offset, x.Entry.Size)
}

// NextHole returns offset, or if data is there, its end.
func (x *Index) NextHole(offset int64) int64 {
	for _, e := range x.from(offset / blockSize) {
		if e.Block*blockSize > offset {
			break
		}
		offset = (e.Block + e.Count) * blockSize
	}
	return offset
}

// within returns the parts of the extents that lie in a range of the file's blocks.
func (x *Index) within(first, end int64) (parts []extent) {
	for _, e := range x.from(first) {
		if e.Block >= end {
			break
		}
		from := max(e.Block, first)
		parts = append(parts, extent{Block: from, Count: min(e.Block+e.Count, end) - from, At: e.At + from - e.Block})
	}
	return parts
}

// fitsIn reports whether a pool of this size is long enough.
func (x *Index) fitsIn(size int64) bool {
	for _, e := range x.Extents {
		if e.At+e.Count > size/blockSize {
			return false
		}
	}
	return true
}
