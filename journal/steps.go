package journal

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/retention"
)

// IsWhole reports whether a stored command line was neither cut short nor purged.
func IsWhole(command string) bool {
	return command != schema.PurgedCommand && len(command) <= schema.MaxCommand
}

// StartStep opens a new step.
func (s *Store) StartStep(kind Kind, session, command string) (StepID, error) {
	command = schema.Command(command)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, os.ErrClosed
	}
	for s.versions.Has(uint64(s.nextStep)) {
		s.nextStep++
	}
	now := disk.TimeOf(time.Now())
	step := &Step{ID: s.nextStep, Kind: kind, Session: session, Command: command, Start: now, End: now, Unfinished: kind.Recovers()}
	s.date(step)
	step.Owner = &[2]uint32{uint32(os.Geteuid()), uint32(os.Getegid())}
	if err := s.write(schema.Put(stepKey(step.ID), step)); err != nil {
		return 0, &KeepError{err}
	}
	s.nextStep++
	s.steps[step.ID], s.active[step.ID] = step, true
	s.syncSoon()
	return step.ID, nil
}

// update edits a step's record. The next flush writes it.
func (s *Store) update(id StepID, edit func(*Step)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	step, err := s.edit(id)
	if err == nil {
		edit(step)
	}
	return err
}

// Relabel sets a step's command line, when a better one becomes known.
func (s *Store) Relabel(id StepID, command string) error {
	command = schema.Command(command)
	return s.update(id, func(step *Step) { step.Command = command })
}

// Continue notes that a step takes up the work of an earlier one. See [Step.Continues].
func (s *Store) Continue(id, earlier StepID) error {
	return s.update(id, func(step *Step) { step.Continues = earlier })
}

// Summarize stores a step's summary, unless the step has moved past this revision.
func (s *Store) Summarize(id StepID, revision uint64, summary Summary) error {
	return s.update(id, func(step *Step) {
		if step.Revision == revision {
			step.Summary = &summary
		}
	})
}

// Steps returns up to limit steps numbered below before, newest first.
func (s *Store) Steps(before StepID, limit int) ([]Step, error) {
	if err := s.flush(); err != nil || before == 0 {
		return nil, err
	}
	steps, err := schema.Newest[Step](s.db, schema.StepTag, uint64(before), limit)
	gaps, gapsErr := s.gaps()
	standing := standing{db: s.db, undone: map[StepID]bool{}}
	for i := range steps {
		step := &steps[i]
		step.Undone, step.Incomplete = standing.any(step.UndoneBy), gaps.cover(step.ID) && step.Expiry == nil
		switch {
		case step.Expiry != nil:
			step.State = StatePurged
		case step.Undone || standing.any(step.RestoredBy):
			step.State = StateRestored
		default:
			step.State = StateRestorable
		}
	}
	return steps, cmp.Or(err, gapsErr, standing.err)
}

// standing works out which recoveries still stand: those that no standing undo has reversed.
type standing struct {
	db     *kv.DB
	undone map[StepID]bool
	err    error
}

func (t *standing) any(recoveries []StepID) bool {
	return slices.ContainsFunc(recoveries, func(id StepID) bool {
		if _, known := t.undone[id]; !known {
			step, err := schema.Get[Step](t.db, stepKey(id))
			if !errors.Is(err, ErrNotFound) {
				t.err = errors.Join(t.err, err)
			}
			t.undone[id] = false // ends the recursion even on a damaged record
			t.undone[id] = t.any(step.UndoneBy)
		}
		return !t.undone[id]
	})
}

// StartRecovery opens or reopens the step for an intent.
func (s *Store) StartRecovery(intent Intent, session string) (StepID, error) {
	id, err := s.openRecovery(intent, session)
	if err != nil {
		return id, err
	}
	needed := map[uint64]bool{uint64(id): true}
	for _, step := range intent.Reads {
		needed[uint64(step)] = true
	}
	s.mu.Lock()
	s.recovering, s.needed = time.Now(), needed
	s.mu.Unlock()
	s.makeRoom(intent.Room)
	return id, nil
}

func (s *Store) openRecovery(intent Intent, session string) (StepID, error) {
	s.expected.Clear() // of one that was cut short
	if intent.Resume != 0 {
		noteStop := func(step *Step) { step.Stops = append(step.Stops, disk.TimeOf(step.DoneBy())) }
		return intent.Resume, errors.Join(s.update(intent.Resume, noteStop), s.flush())
	}
	id, err := s.StartStep(intent.Kind, session, intent.Command)
	if err != nil {
		return 0, err
	}
	// What it reverses must be on record before its first change, or it could not be finished after a crash.
	return id, errors.Join(s.update(id, func(step *Step) { step.Reverses, step.Cut, step.Caches = intent.Reverses, intent.Cut, intent.Caches }), s.flush())
}

// Begin starts the step of a recovery. What is done through the editor belongs to it.
func (s *Store) Begin(intent Intent) (StepID, Editor, error) {
	id, err := s.StartRecovery(intent, "")
	return id, Editor{Recorder{Store: s, Step: id, Unwatched: true}}, err
}

// Finish ends a recovery's step, and marks the given steps as taken back by it.
func (s *Store) Finish(id StepID, takenBack []StepID) error {
	finished, err := FindStep(s, id)
	if err != nil {
		return err
	}
	// No step counts as restored while a power cut could still empty its files.
	if err := errors.Join(fault.At("finish"), s.versions.SyncAll()); err != nil {
		return err
	}
	for _, target := range takenBack {
		err := s.update(target, func(step *Step) {
			by := &step.UndoneBy
			if finished.Kind == KindRestore {
				by = &step.RestoredBy
			}
			if !slices.Contains(*by, id) {
				*by = append(*by, id)
			}
		})
		if err != nil {
			return err
		}
	}
	if err := s.flush(); err != nil {
		return err
	}
	return errors.Join(s.update(id, func(step *Step) { step.Unfinished, s.recovering = false, time.Time{} }), s.Sync())
}

// Checkpoints returns them all.
func (s *Store) Checkpoints() ([]Checkpoint, error) {
	return schema.All[Checkpoint](s.db, schema.CheckpointTag)
}

// SetCheckpoint names this moment. A name that is taken moves to now.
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

// DeleteCheckpoint forgets a name.
func (s *Store) DeleteCheckpoint(name string) error {
	key := checkpointKey(name)
	if _, err := schema.Get[Checkpoint](s.db, key); err != nil {
		return err
	}
	return errors.Join(s.write(kv.Write{Key: key}), s.editRetained(func(r *retained) { r.Looked = look{} }))
}

// date gives a step that is at work the day. The caller holds mu.
func (s *Store) date(step *Step) {
	if step.Kind.Recovers() && step.Unfinished {
		s.recovering = time.Now()
	}
	if step.Kind != KindHousekeeping { // an editor that is left open has git refresh its index all through a holiday
		s.useToday()
	}
	step.Day = s.calendar.Day()
}

// useToday counts today as a day of use. The caller holds mu.
func (s *Store) useToday() retention.Day {
	if used := s.calendar.Use(s.now()); used != s.calendar && s.write(schema.Put(schema.Key(schema.CalendarTag), used)) == nil {
		s.calendar = used
	}
	return s.calendar.Day()
}

func (s *Store) today() retention.Day {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.useToday()
}

// readCalendar works the days out from the steps' times if the journal has none, as one of format 1 or a rebuilt one.
func (s *Store) readCalendar() error {
	calendar, err := schema.Get[retention.Calendar](s.db, schema.Key(schema.CalendarTag))
	if !errors.Is(err, ErrNotFound) {
		s.calendar = calendar
		return err
	}
	steps, err := schema.All[Step](s.db, schema.StepTag)
	if err != nil || len(steps) == 0 {
		return err
	}
	ends, writes := make([]time.Time, len(steps)), make([]kv.Write, 0, len(steps)+1)
	for i, step := range steps {
		ends[i] = step.End.Time()
	}
	calendar, days := retention.Derive(ends, s.now())
	for i, step := range steps {
		step.Day = days[i]
		writes = append(writes, schema.Put(stepKey(step.ID), step))
	}
	s.calendar = calendar
	return s.write(append(writes, schema.Put(schema.Key(schema.CalendarTag), calendar))...)
}
