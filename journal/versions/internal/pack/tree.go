package pack

import (
	"encoding/binary"
	"math"
)

// A version's bytes are a tree. Its leaves are chunks and holes, and the lists above them are chunks too.
// A list ends where an id says so, which makes two versions that differ in little share most of their lists.

// A ref stands for a run of a version's bytes.
type ref struct {
	_    struct{} `cbor:",toarray"`
	Kind byte
	Size int64
	ID   id // of a hole, nothing
}

// The kinds of ref.
const (
	holeRef = iota
	dataRef
	listRef
	refKinds
)

const usualList, longestList = 16, 128

func encodeList(refs []ref) (list []byte, size int64) {
	for _, r := range refs {
		list = binary.AppendUvarint(append(list, r.Kind), uint64(r.Size))
		if size += r.Size; r.Kind != holeRef {
			list = append(list, r.ID[:]...)
		}
	}
	return list, size
}

// decodeList fails unless the refs come to size bytes.
func decodeList(list []byte, size int64) (refs []ref, err error) {
	for rest := (fields{data: list}); len(rest.data) > 0; {
		r := ref{Kind: byte(min(rest.number(), refKinds)), Size: int64(min(rest.number(), math.MaxInt64))}
		if r.Kind != holeRef {
			r.ID = rest.id()
		}
		if size -= r.Size; rest.short || r.Kind == refKinds || size < 0 {
			return nil, ErrDamaged
		}
		refs = append(refs, r)
	}
	if size != 0 {
		return nil, ErrDamaged
	}
	return refs, nil
}

// A treeBuilder takes a version's leaves in order, and holds one unfinished list for each level.
type treeBuilder struct {
	levels [][]ref
	store  func(list []byte) (id, error)
}

func (b *treeBuilder) add(level int, r ref) error {
	if level == len(b.levels) {
		b.levels = append(b.levels, nil)
	}
	b.levels[level] = append(b.levels[level], r)
	if count := len(b.levels[level]); count == longestList || count >= usualList/4 && r.Kind != holeRef && r.ID[len(r.ID)-1]%usualList == 0 {
		return b.endList(level)
	}
	return nil
}

func (b *treeBuilder) endList(level int) (err error) {
	refs := b.levels[level]
	if b.levels[level] = refs[:0]; len(refs) == 0 {
		return nil
	}
	above := refs[0]
	if len(refs) > 1 {
		var list []byte
		list, above.Size = encodeList(refs)
		above.Kind = listRef
		if above.ID, err = b.store(list); err != nil {
			return err
		}
	}
	return b.add(level+1, above)
}

// root returns the ref of all that was added. That of nothing is an empty hole.
func (b *treeBuilder) root() (ref, error) {
	for level := 0; level < len(b.levels); level++ {
		if level == len(b.levels)-1 && len(b.levels[level]) == 1 {
			return b.levels[level][0], nil
		}
		if err := b.endList(level); err != nil {
			return ref{}, err
		}
	}
	return ref{}, nil
}
