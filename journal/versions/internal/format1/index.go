package format1

import (
	"encoding/binary"
	"hash/crc32"
	"sort"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions/internal/pack"
)

const blockSize = 4096

// An Index is one version of a big file: where in one pool each of its blocks is.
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

// The table is made at first use, so that it costs a hook nothing.
func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

// ReadIndex reads the file behind fd, which ends in its own checksum.
func ReadIndex(fd int) (*Index, error) {
	stat, err := disk.StatFD(fd)
	if err != nil {
		return nil, err
	} else if stat.Size > 1<<30 {
		return nil, pack.ErrDamaged
	}
	data := make([]byte, stat.Size)
	if err := disk.ReadAt(fd, data, 0); err != nil {
		return nil, err
	}
	end := len(data) - crc32.Size
	if end < 0 || crc32.Checksum(data[:end], castagnoli()) != binary.BigEndian.Uint32(data[end:]) {
		return nil, pack.ErrDamaged
	}
	x, err := schema.Decode[Index](data[:end])
	if err != nil || !x.wellFormed() {
		return nil, pack.ErrDamaged
	}
	return &x, nil
}

// wellFormed holds for all that guardfs wrote. A store can also arrive with an archive.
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

// from returns the extents that reach a block of the file, or lie beyond it.
func (x *Index) from(block int64) []extent {
	return x.Extents[sort.Search(len(x.Extents), func(i int) bool { return x.Extents[i].Block+x.Extents[i].Count > block }):]
}

// Size returns the file's length.
func (x *Index) Size() int64 { return x.Entry.Size }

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
