package journal

import (
	"errors"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// Checkpoints implements [Reader].
func (s *Store) Checkpoints() (checkpoints []Checkpoint, err error) {
	err = schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.CheckpointTag)}, func(checkpoint Checkpoint) error {
		checkpoints = append(checkpoints, checkpoint)
		return nil
	})
	return checkpoints, err
}

// SetCheckpoint implements [Upkeep]. A name that is taken moves to now.
func (s *Store) SetCheckpoint(name string) (Checkpoint, error) {
	s.mu.Lock()
	checkpoint := Checkpoint{Name: name, Time: disk.TimeOf(time.Now()), NextStep: s.nextStep}
	err := s.write(schema.Put(checkpointKey(name), checkpoint))
	s.syncSoon()
	s.mu.Unlock()
	return checkpoint, errors.Join(err, s.Sync())
}

// NextStep returns the lowest number that a new step can have.
func (s *Store) NextStep() StepID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextStep
}

// DeleteCheckpoint implements [Upkeep].
func (s *Store) DeleteCheckpoint(name string) error {
	key := checkpointKey(name)
	if _, err := schema.Get[Checkpoint](s.db, key); err != nil {
		return err
	}
	return s.write(kv.Write{Key: key})
}
