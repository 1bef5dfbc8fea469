package kv

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	sst "github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

// Remains are what can be read from the files of a database that is not open. Reading
// them writes nothing, and goes on past whatever is damaged.
type Remains struct {
	dir    string
	tables []*table
	logged []entry // from the logs and the queue, in order
	torn   bool

	// Lost are the ranges in which keys may be missing, or have an older value. [Remains.Each] adds those that it comes to.
	Lost []Span
	// damage is the first that was found, whether or not it cost anything.
	damage error
}

// A Span is the keys from one to another, both included.
type Span struct{ From, To []byte }

var everything = Span{nil, above(nil)}

// lose notes damage, and returns any other error.
func (r *Remains) lose(span Span, err error) error {
	if err == nil || IsShortage(err) {
		return err
	}
	if r.Lost = append(r.Lost, span); r.damage == nil {
		r.damage = damaged(err)
	}
	return nil
}

func readRemains(dir string, indexes ...Index) (*Remains, error) {
	r := &Remains{dir: dir}
	if _, err := listFiles(dir); err != nil {
		return r, r.lose(everything, err)
	}
	s := readSeal(dir)
	if err := r.findTables(&s); err != nil {
		return nil, err
	}
	var err error
	r.logged, r.torn, err = readLogs(dir)
	if err := r.lose(everything, err); err != nil {
		return nil, err
	}
	r.sortLogged()
	own := map[byte][]byte{}
	for _, key := range [][]byte{saltKey, countKey} {
		err := r.each(key, func(_, value []byte) error {
			own[key[0]] = value
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	queued, torn, err := readQueue(dir, own[saltKey[0]])
	r.addQueued(queued, indexes)
	r.torn = r.torn || torn
	_, behind := s.checkCount(own[countKey[0]])
	return r, errors.Join(r.lose(everything, err), r.lose(everything, behind))
}

// addQueued adds writes that are newer than all the rest, and those that the indexes call for.
func (r *Remains) addQueued(writes []Write, indexes []Index) {
	for _, index := range indexes {
		writes = append(index(writes), writes...)
	}
	for _, write := range writes {
		r.logged = append(r.logged, entry{y.KeyWithTs(write.Key, math.MaxInt64+uint64(len(r.logged))), y.ValueStruct{Value: write.Value}})
	}
	r.sortLogged()
}

func (r *Remains) sortLogged() {
	slices.SortFunc(r.logged, func(a, b entry) int { return y.CompareKeys(a.key, b.key) })
}

func (r *Remains) findTables(s *seal) error {
	ids, _, err := listTables(r.dir, s, firstLogged(r.dir))
	if IsShortage(err) {
		return err
	}
	if err == nil && !allPresent(r.dir, ids) {
		err = errTableGone
	}
	if err != nil {
		// Each entry has its version, so the tables need no manifest, so long as they are all there.
		ids, r.damage = slices.Sorted(slices.Values(tablesIn(r.dir))), damaged(err)
		if len(ids) == 0 || !slices.Equal(ids, slices.Sorted(maps.Keys(s.Sums))) || !s.Closed {
			_ = r.lose(everything, err)
		}
	}
	for _, id := range ids {
		t, err := mapTable(r.dir, id)
		if err == nil {
			t.last = everything.To
			r.tables = append(r.tables, t)
		} else if err := r.lose(everything, err); err != nil {
			return err
		}
	}
	return nil
}

// Each visits the keys that start with prefix in their order, but for the database's own. Key and value stay valid.
func (r *Remains) Each(prefix []byte, visit func(key, value []byte) error) error {
	return r.each(prefix, func(key, value []byte) error {
		if key[0] <= countKey[0] {
			return nil
		}
		return visit(key, value)
	})
}

// Copy is the [Edit] that changes nothing, and fails if it has met any damage.
func Copy(old *Remains, write func(...Write) error) error {
	err := old.Each(nil, func(key, value []byte) error { return write(Write{key, value}) })
	return cmp.Or(err, old.damage)
}

func (r *Remains) each(prefix []byte, visit func(key, value []byte) error) error {
	runs := []y.Iterator{&run{pending: r.logged}}
	for _, t := range r.tables {
		runs = append(runs, &run{remains: r, table: t, block: t.blockOf(prefix), end: above(prefix)})
	}
	merged := sst.NewMergeIterator(runs, false)
	var previous []byte
	for merged.Rewind(); merged.Valid(); merged.Next() {
		key, value := y.ParseKey(merged.Key()), merged.Value()
		older := bytes.Equal(key, previous)
		if previous = key; older || !bytes.HasPrefix(key, prefix) || value.Meta&metaDeleted != 0 {
			continue
		}
		var err error
		if value.Meta&metaInValueLog != 0 {
			value.Value, err = readLargeValue(r.dir, value.Value)
		}
		if err != nil {
			err = r.lose(Span{key, key}, err)
		} else {
			err = visit(key, append([]byte{}, value.Value...))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A run is some entries in their order, and then those of a table's blocks up to a key. It is a [y.Iterator] for one pass.
type run struct {
	y.Iterator
	pending []entry
	remains *Remains
	table   *table
	block   int
	end     []byte
}

func (r *run) Rewind() {
	for t := r.table; len(r.pending) == 0 && t != nil && r.block < len(t.passed) && bytes.Compare(t.first(r.block), r.end) < 0; r.block++ {
		var err error
		r.pending, err = t.entries(r.block)
		_ = r.remains.lose(Span{t.first(r.block), t.bound(r.block)}, err) // a mapped file meets no shortage
	}
}

func (r *run) Next() {
	r.pending = r.pending[1:]
	r.Rewind()
}

func (r *run) Valid() bool          { return len(r.pending) > 0 }
func (r *run) Key() []byte          { return r.pending[0].key }
func (r *run) Value() y.ValueStruct { return r.pending[0].value }
