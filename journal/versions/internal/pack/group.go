package pack

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// Versions of a file can be alike throughout and yet share few chunks, as two builds of a program do. Grouping
// stores their chunks anew, in the order of their offsets, so that a frame has the same region of each.
const (
	// Reading a version unpacks its whole group, and a damaged frame can cost all of that.
	smallestGroup, largestGroup = 4, 8
	// These bound a member's new bytes. A group is one commit, so its size is the room that it needs and the work that a cancel costs.
	leastNovelty, mostNovelty = frameSize, 32 << 20
)

// A novelty is the parts of a version whose chunks came with it. Only those are grouped, so no chunk is twice.
// It is a hint: one that is wrong or missing costs some space, and nothing else.
type novelty struct {
	Step  uint64     `cbor:"1,keyasint"`
	Seq   uint64     `cbor:"2,keyasint"`
	Spans [][2]int64 `cbor:"3,keyasint"` // each a start and an end
	bytes int64
}

func (n *novelty) note(offset, size int64) {
	if n.bytes += size; n.bytes > mostNovelty {
		n.Spans = nil
	} else if last := len(n.Spans) - 1; last >= 0 && n.Spans[last][1] == offset {
		n.Spans[last][1] += size
	} else {
		n.Spans = append(n.Spans, [2]int64{offset, offset + size})
	}
}

// hints returns the write that lets the version wait for a group, if it may join one.
func (n novelty) hints(key Key) []kv.Write {
	if n.bytes < leastNovelty || n.bytes > mostNovelty {
		return nil
	}
	n.Step, n.Seq = key.Step, key.Seq
	return []kv.Write{schema.Put(schema.Key(schema.NoveltyTag, xxhash.Sum64String(key.Path), key.Step, key.Seq), n)}
}

// groups returns the keys of the hints of each group that is due.
func (s *Store) groups() (groups [][][]byte, err error) {
	waiting := map[uint64][][]byte{}
	err = s.index.Scan(kv.Range{Prefix: schema.Key(schema.NoveltyTag)}, func(key, _ []byte) error {
		if len(key) != len(schema.Key(schema.NoveltyTag, 0, 0, 0)) {
			return kv.ErrDamaged
		}
		path := binary.BigEndian.Uint64(key[1:])
		waiting[path] = append(waiting[path], bytes.Clone(key))
		return nil
	})
	for _, path := range slices.Sorted(maps.Keys(waiting)) {
		for hints := range slices.Chunk(waiting[path], largestGroup) {
			if len(hints) >= smallestGroup {
				groups = append(groups, hints)
			}
		}
	}
	return groups, err
}

// A piece is a chunk of a member of a group.
type piece struct {
	ref
	chunkRecord
	start int64
	from  *Reader
}

// group stores the members' new chunks together, if that pays, and leaves their old packs to be replaced. Either way it uses the hints up.
func (s *Store) group(ctx context.Context, hints [][]byte) error {
	w := s.NewWriter(ctx)
	defer w.Close()
	pieces, err := s.piecesOf(ctx, hints)
	if err == nil {
		pieces, err = w.interleave(pieces)
	}
	if errors.Is(err, ErrDamaged) {
		w.Discard()
		pieces, err = nil, nil // it stays as it is, for a repair to find
	}
	if err := cmp.Or(err, w.refusal); err != nil {
		return err
	}
	// The marks come first: at worst a pack is replaced for nothing, whereas one that lacked its mark would keep its copies.
	if err := s.markSuperseded(pieces, hints); err != nil {
		return err
	}
	return w.Commit()
}

// piecesOf returns the members' new chunks by their offset, and then by version.
func (s *Store) piecesOf(ctx context.Context, hints [][]byte) (pieces []piece, err error) {
	seen := map[id]bool{}
	for _, hint := range hints {
		n, version, err := s.noveltyAt(hint)
		if err != nil {
			return nil, err
		} else if version == nil {
			continue
		}
		r := s.Open(&version.Description)
		for _, span := range n.Spans {
			for offset := span[0]; offset < min(span[1], r.Size()); {
				p := piece{from: r}
				if p.ref, p.start, err = r.leaf(offset); err != nil || p.start+p.Size <= offset {
					return nil, cmp.Or(err, ErrDamaged)
				}
				if offset = p.start + p.Size; p.Kind != dataRef || seen[p.ID] {
					continue
				}
				if p.chunkRecord, _, err = s.lookUp(p.ID); err != nil || ctx.Err() != nil {
					return nil, cmp.Or(err, ctx.Err())
				}
				pieces, seen[p.ID] = append(pieces, p), true
			}
		}
	}
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.start, b.start) })
	return pieces, nil
}

// noveltyAt returns a hint, and its version unless that is gone.
func (s *Store) noveltyAt(hint []byte) (*novelty, *versionRecord, error) {
	n, err := get[novelty](s, hint)
	if n == nil {
		return nil, nil, err
	}
	version, err := get[versionRecord](s, versionKey(n.Step, n.Seq))
	return n, version, err
}

// interleave writes the pieces in their order and returns them, or none if that does not pay.
func (w *Writer) interleave(pieces []piece) ([]piece, error) {
	var cost int64
	for _, p := range pieces {
		cost += int64(p.cost)
	}
	// Nobody needs this done, so it leaves others as much room as it takes.
	if err := w.room(2 * cost); err != nil {
		return nil, err
	}
	apart, together, err := sample(w.ctx, pieces)
	if err != nil || together >= apart-apart/8 {
		return nil, err
	}
	members := map[*Reader]bool{}
	for _, p := range pieces {
		members[p.from] = true
	}
	// One member takes what it took alone, and the others add the rest between them.
	count := float64(len(members))
	adds := (count*float64(together)/float64(apart) - 1) / max(count-1, 1)
	for _, p := range pieces {
		w.own[p.ID] = max(int(adds*float64(p.cost)), 1)
		chunk, err := p.from.cache.chunk(p.ID)
		if err = cmp.Or(err, w.ctx.Err()); err == nil {
			err = w.append(&w.data, p.ID, chunk)
		}
		if err != nil {
			return nil, err
		}
	}
	return pieces, w.flush(&w.data)
}

// sample makes a few frames, from all over the file, and returns what their chunks take now, and in them.
func sample(ctx context.Context, pieces []piece) (apart, together int, err error) {
	const samples = 8
	var body []byte
	for part := range slices.Chunk(pieces, len(pieces)/samples+1) {
		var sample run
		for i := 0; i < len(part) && len(sample.bytes) < frameSize; i++ {
			chunk, err := part[i].from.cache.chunk(part[i].ID)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return 0, 0, err
			}
			sample.add(part[i].ID, chunk)
			apart += part[i].cost
		}
		body = compress(sample.bytes, body[:0])
		f := frame{chunks: sample.heads, body: body}
		together += len(f.appendTo(nil, 0))
	}
	return apart, together, nil
}

// markSuperseded marks the packs that the pieces were in, and erases the hints.
func (s *Store) markSuperseded(pieces []piece, hints [][]byte) error {
	s.indexing.Lock()
	defer s.indexing.Unlock()
	var writes []kv.Write
	marked := map[uint64]bool{}
	for _, p := range pieces {
		if marked[p.pack] {
			continue
		}
		record, err := get[packRecord](s, packKey(p.pack))
		if err != nil {
			return err
		}
		if marked[p.pack] = true; record != nil {
			record.Superseded = true
			writes = append(writes, schema.Put(packKey(p.pack), record))
		}
	}
	for _, hint := range hints {
		writes = append(writes, kv.Write{Key: hint})
	}
	if err := fault.At("group chunks"); err != nil {
		return err
	}
	return s.apply(writes, 0)
}

// eraseStaleNovelties erases the hints whose version is gone.
func (s *Store) eraseStaleNovelties() error {
	return s.index.Scan(kv.Range{Prefix: schema.Key(schema.NoveltyTag)}, func(hint, _ []byte) error {
		if _, version, err := s.noveltyAt(hint); version != nil && err == nil {
			return nil
		}
		return s.index.Apply(kv.Write{Key: bytes.Clone(hint)})
	})
}
