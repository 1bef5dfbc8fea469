package journal

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"iter"
	"math"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/policy"
)

// GrantLife is how long a person's leave to run a refused command holds.
const GrantLife = 10 * time.Minute

// A Ruling is the record of a verdict that was acted on.
type Ruling struct {
	ID   uint64    `cbor:"1,keyasint"`
	Time disk.Time `cbor:"2,keyasint"`
	Call Call      `cbor:"3,keyasint"`
	Dir  string    `cbor:"4,keyasint"`
	// Digest stands for all that was asked for, of which the call's command may be only a part.
	Digest string `cbor:"5,keyasint"`

	Decision policy.Decision `cbor:"6,keyasint"`
	Code     policy.Code     `cbor:"7,keyasint"`
	Rule     string          `cbor:"8,keyasint,omitempty"`
	Reason   string          `cbor:"9,keyasint,omitempty"`

	// Asker is the agent's process, if it is known for one.
	Asker string `cbor:"10,keyasint,omitempty"`
	// Granted is when the person let the refused call pass, and Overrides the refusal that this one passed by.
	Granted   *disk.Time `cbor:"11,keyasint,omitempty"`
	Overrides uint64     `cbor:"12,keyasint,omitempty"`

	// Step has the call's holds, Edits are the paths of an edit tool, and Gates the checks that came first.
	Step  StepID       `cbor:"13,keyasint,omitempty"`
	Edits []string     `cbor:"14,keyasint,omitempty"`
	Gates []GateRecord `cbor:"15,keyasint,omitempty"`

	// Workspace is where the workspace was then. Question means that the caller only asked, with no deed to follow.
	Workspace string `cbor:"16,keyasint,omitempty"`
	Question  bool   `cbor:"17,keyasint,omitempty"`
}

// A GateRecord is what is stored of a check: counts and flags, never a finding, which may be a secret.
type GateRecord struct {
	Checker    string `cbor:"1,keyasint"`
	Findings   int    `cbor:"2,keyasint,omitempty"`
	Failed     bool   `cbor:"3,keyasint,omitempty"`
	TimedOut   bool   `cbor:"4,keyasint,omitempty"`
	Overflowed bool   `cbor:"5,keyasint,omitempty"`
	Exit       int    `cbor:"6,keyasint,omitempty"` // -1 if it has none
	Millis     int64  `cbor:"7,keyasint,omitempty"`
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

// DigestOf returns a ruling's digest for a request that would start in dir.
func DigestOf(dir, request string) string { return digest(dir + "\x00" + request) }

// Record implements [Journal].
func (s *Store) Record(ruling Ruling) (uint64, error) {
	s.greeting.Lock()
	ruling.Time, ruling.Call.Command = disk.TimeOf(time.Now()), storable(ruling.Call.Command)
	if !ruling.Decision.Stops() {
		ruling.Digest = "" // only a grant needs it, and a short password could be guessed from it
	}
	var err error
	if ruling.ID, err = nextNumber(s.db, rulingTag); err == nil {
		err = s.note(put(key(rulingTag, ruling.ID), ruling))
	}
	s.greeting.Unlock()
	// What a person approves cannot be undone, and nor can what a gate lets out.
	if err == nil && (ruling.Overrides != 0 || ruling.Decision == policy.Ask || len(ruling.Gates) > 0) {
		err = s.db.Sync()
	}
	return ruling.ID, err
}

// Ruling implements [Journal].
func (s *Store) Ruling(id uint64) (Ruling, error) { return get[Ruling](s.db, key(rulingTag, id)) }

// Rulings implements [Journal].
func (s *Store) Rulings(before uint64, limit int) ([]Ruling, error) {
	return newestRecords[Ruling](s.db, rulingTag, before, limit)
}

// AllRulings yields the rulings, newest first, a page at a time.
func AllRulings(j Journal) iter.Seq2[Ruling, error] {
	return pages(256, 256, math.MaxUint64, func(ruling Ruling) uint64 { return ruling.ID }, j.Rulings)
}

// Grant implements [Journal].
func (s *Store) Grant(id uint64) error {
	ruling, err := s.Ruling(id)
	if err != nil {
		return err
	}
	now := disk.TimeOf(time.Now())
	ruling.Granted = &now
	return s.note(put(key(rulingTag, id), ruling), put(grantKey(ruling.Digest), id))
}

// TakeGrant implements [Journal].
func (s *Store) TakeGrant(digest string) (uint64, error) {
	s.greeting.Lock()
	defer s.greeting.Unlock()
	var ruling Ruling
	id, err := get[uint64](s.db, grantKey(digest))
	if err == nil {
		if err = s.note(kv.Write{Key: grantKey(digest)}); err == nil {
			ruling, err = s.Ruling(id)
		}
	}
	if errors.Is(err, ErrNotFound) || err == nil && (ruling.Granted == nil || time.Since(ruling.Granted.Time()).Abs() > GrantLife) {
		return 0, nil
	}
	return ruling.ID, err
}

// forgetCalls removes the rulings and the conversations that are past an age. No gc takes them
// sooner than it does the steps' tombstones, so that the trail outlasts what it tells of.
func (s *Store) forgetCalls(age time.Duration) error {
	age = max(age, tombstoneLife)
	var erasures []kv.Write
	err := scan(s.db, kv.Range{Prefix: key(rulingTag)}, func(ruling Ruling) error {
		// The newest stays, since the next takes its number from it.
		if time.Since(ruling.Time.Time()) < age || !s.has(key(rulingTag, ruling.ID+1)) {
			return kv.ErrStop
		}
		erasures = append(erasures, kv.Write{Key: key(rulingTag, ruling.ID)}, kv.Write{Key: grantKey(ruling.Digest)})
		return nil
	})
	return errors.Join(err, s.db.Scan(kv.Range{Prefix: key(conversationTag)}, func(key, value []byte) error {
		known, err := decode[conversation](value)
		if err == nil && time.Since(known.Seen.Time()) > age {
			erasures = append(erasures, kv.Write{Key: bytes.Clone(key)})
		}
		return err
	}), s.write(erasures...))
}
