package journal

import (
	"encoding/binary"
	"errors"
	"slices"

	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// totals sum up the steps' records, so that neither a status nor the expiry at
// each mount reads them all. They are only a cache: if absent, they are counted anew.
type totals struct {
	Steps  int   `cbor:"1,keyasint,omitempty"`
	Purged int   `cbor:"2,keyasint,omitempty"`
	Bytes  int64 `cbor:"3,keyasint,omitempty"`
	// Every step below Unexpired has expired.
	Unexpired StepID `cbor:"4,keyasint,omitempty"` // number 5 is in older records
	// Unpackable is what the last packing had to leave as it was.
	Unpackable int64 `cbor:"6,keyasint,omitempty"`
}

// add counts a step's record in, or with the sign -1 out. An empty one is no step.
func (t *totals) add(record []byte, sign int) error {
	if len(record) == 0 {
		return nil
	}
	step, err := schema.Decode[struct {
		ID     StepID  `cbor:"1,keyasint"`
		Kind   Kind    `cbor:"2,keyasint"`
		Bytes  int64   `cbor:"8,keyasint"`
		Expiry *Expiry `cbor:"15,keyasint"`
	}](record)
	count := &t.Purged
	if step.Expiry == nil {
		count, t.Unexpired = &t.Steps, min(t.Unexpired, step.ID)
		t.Bytes += int64(sign) * step.Bytes
	}
	if step.Kind != KindHousekeeping {
		*count += sign
	}
	return err
}

func writesStep(write kv.Write) bool { return write.Key[0] == schema.StepTag }

// withTotals adds to writes what keeps the totals true. The caller holds counting until they are applied.
func (s *Store) withTotals(writes []kv.Write) []kv.Write {
	sum, err := schema.Get[totals](s.db, schema.Key(schema.TotalsTag))
	if errors.Is(err, ErrNotFound) {
		return writes
	}
	for _, write := range writes {
		if writesStep(write) {
			old, getErr := s.db.Get(write.Key)
			err = errors.Join(err, getErr, sum.add(old, -1), sum.add(write.Value, 1))
		}
	}
	// Many writes are not atomic, so there are no totals until the last is made.
	writes = slices.Concat([]kv.Write{{Key: schema.Key(schema.TotalsTag)}}, writes)
	if err != nil {
		return writes
	}
	return append(writes, schema.Put(schema.Key(schema.TotalsTag), sum))
}

// totals returns the totals of the records as they are written.
func (s *Store) totals() (totals, error) {
	s.counting.Lock()
	defer s.counting.Unlock()
	sum, err := schema.Get[totals](s.db, schema.Key(schema.TotalsTag))
	if err == nil {
		return sum, nil
	}
	sum = totals{}
	err = s.db.Scan(kv.Range{Prefix: schema.Key(schema.StepTag)}, func(_, record []byte) error { return sum.add(record, 1) })
	if err == nil {
		_ = s.write(schema.Put(schema.Key(schema.TotalsTag), sum)) // on a full disk they are counted again
	}
	return sum, err
}

// advanceTotals moves the totals' bound past the steps that have expired.
func (s *Store) advanceTotals() (old, sum totals, err error) {
	s.counting.Lock()
	defer s.counting.Unlock()
	if old, err = schema.Get[totals](s.db, schema.Key(schema.TotalsTag)); err != nil {
		return old, old, nil // there are none to bring up to date
	}
	sum = old
	err = s.db.Scan(kv.Range{Prefix: schema.Key(schema.StepTag), From: stepKey(sum.Unexpired)}, func(key, record []byte) error {
		if step, err := schema.Decode[Step](record); err != nil || step.Expiry == nil {
			return kv.ErrStop
		}
		sum.Unexpired = StepID(binary.BigEndian.Uint64(key[1:])) + 1
		return nil
	})
	if err != nil || sum == old {
		return old, sum, err
	}
	return old, sum, s.write(schema.Put(schema.Key(schema.TotalsTag), sum))
}

// Usage says what is kept.
func (s *Store) Usage() (Usage, error) {
	usage := Usage{Free: s.space.Available(), Spare: s.spareRoom(), NearlyFull: s.space.NearlyFull()}
	if err := s.flush(); err != nil {
		return usage, err
	}
	sum, err := s.totals()
	packs, packed, packsErr := s.versions.PackUsage()
	usage.Steps, usage.Purged, usage.Unpacked, usage.Loose = sum.Steps, sum.Purged, sum.Bytes, max(sum.Bytes-packed, 0)
	usage.Bytes = usage.Loose + packs
	return usage, errors.Join(err, packsErr)
}

// Usage is what a store holds, and what room it has.
type Usage struct {
	Steps  int // that have not expired
	Purged int // steps that have
	// Bytes is the disk space that the versions take, of which Loose is not packed yet. As files, they took Unpacked.
	Bytes, Loose, Unpacked int64
	Free                   int64 // on the disk
	Spare                  int64 // of that, before the disk counts as low
	// NearlyFull means that the disk is well below what the history would leave free if it could.
	NearlyFull bool
}
