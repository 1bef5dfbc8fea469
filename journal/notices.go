package journal

import (
	"bytes"
	"slices"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/retention"
)

// retained is what retention has on record.
type retained struct {
	retention.Notices
	Looked look `cbor:"10,keyasint"`
}

func (s *Store) retained() (retained, error) {
	record, err := schema.Get[retained](s.db, schema.Key(schema.RetentionTag))
	return record, ignoreNotFound(err)
}

func (s *Store) editRetained(edit func(*retained)) error {
	s.noticing.Lock()
	defer s.noticing.Unlock()
	record, err := s.retained()
	if err != nil {
		return err
	}
	old := schema.Put(schema.Key(schema.RetentionTag), record)
	edit(&record)
	if edited := schema.Put(old.Key, record); !bytes.Equal(edited.Value, old.Value) {
		s.futile.Store(nil) // more may go now
		return s.note(edited)
	}
	return nil
}

// A NoticesRequest says who is listening.
type NoticesRequest struct {
	// Heard means that the person will see them, so that they are not repeated, and a warning's day begins.
	Heard bool
	// All includes what they have heard already and is still so, and what is held back until tomorrow.
	All bool
	// Await lets an expiry that is under way finish first, unless that takes long.
	Await bool
}

const awaitExpiry = 3 * time.Second

// Notices returns what the person should hear of versions that have gone early or are about to, and whatever else was posted.
func (s *Store) Notices(request NoticesRequest) (lines []string, err error) {
	for began := time.Now(); request.Await && time.Since(began) < awaitExpiry; time.Sleep(time.Millisecond) {
		if s.expiring.TryLock() {
			s.expiring.Unlock()
			break
		}
	}
	s.mu.Lock()
	now := retention.Stamp{Day: s.calendar.Use(s.now()).Day(), Time: disk.TimeOf(s.now())}
	s.mu.Unlock()
	if !request.Heard || s.frozen {
		record, err := s.retained()
		return record.Tell(now, request.All), err
	}
	err = s.editRetained(func(r *retained) { lines = r.Tell(now, request.All) })
	return lines, err
}

// PostNotice leaves a line for the person, who is shown it once.
func (s *Store) PostNotice(line string) error {
	const most = 8
	return s.editRetained(func(r *retained) {
		if !slices.Contains(r.Lines, line) {
			r.Lines = append(r.Lines[max(len(r.Lines)+1-most, 0):], line)
		}
	})
}

// forgetNoticedPaths is for a purge: a name can be what is to be forgotten.
func (s *Store) forgetNoticedPaths() error {
	return s.editRetained(func(r *retained) { r.ForgetPaths() })
}
