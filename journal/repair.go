package journal

import (
	"cmp"
	"errors"
	"slices"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
)

// repairAfterCrash makes records and disk agree again, from the mark onwards.
// It can itself be cut short: the mark moves only when it is done.
func (s *Store) repairAfterCrash() error {
	if !s.frozen {
		if err := errors.Join(s.RepayLoans(s.db, s.root), s.versions.ClearPartial()); err != nil {
			return err
		}
	}
	if err := s.versions.Settle(); err != nil {
		return err
	}
	steps, _, err := s.knownSteps(s.mark.RepairFromStep)
	if err != nil {
		return err
	}
	// No timer's sync may move the mark meanwhile.
	s.syncing.Lock()
	err = s.repairSteps(steps)
	s.syncing.Unlock()
	if err != nil {
		return err
	}
	// A join brings a version's chunks before the lists that lead to them, so a sweep would take them for garbage.
	if !s.dir.IsJoining() {
		s.versions.FinishPurge()
	}
	return s.Sync()
}

func (s *Store) repairSteps(steps []StepID) error {
	var recent []*Change
	for _, id := range steps {
		s.nextStep = max(s.nextStep, id+1)
		check := checker{Store: s, repair: true, crashed: true, below: ^uint64(0)}
		if err := check.step(id); err != nil {
			return err
		}
		err := s.eachChange(id, func(change *Change) error {
			s.nextSeq = max(s.nextSeq, change.nextSeq())
			if change.Seq < s.mark.RepairFromSeq {
				return kv.ErrStop
			}
			recent = append(recent, change)
			return nil
		})
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.syncSoon()
	s.mu.Unlock()
	return s.dropPhantoms(recent)
}

// knownSteps returns the steps from the given one up that have a record or
// versions, and the names of whatever else lies in the quarantine.
func (s *Store) knownSteps(from StepID) (steps []StepID, strangers []string, err error) {
	folders, strangers, err := s.versions.Steps()
	if err != nil {
		return nil, nil, err
	}
	for _, folder := range folders {
		if StepID(folder) >= from {
			steps = append(steps, StepID(folder))
		}
	}
	err = schema.Scan(s.db, kv.Range{Prefix: schema.Key(schema.StepTag), From: stepKey(from)}, func(step Step) error {
		steps = append(steps, step.ID)
		return nil
	})
	slices.Sort(steps)
	return slices.Compact(steps), strangers, err
}

// dropPhantoms erases the records that were written ahead of an operation that
// never came. The disk can testify only to the last change of each path; an
// earlier one must have happened for that one to be possible.
func (s *Store) dropPhantoms(changes []*Change) error {
	slices.SortFunc(changes, func(a, b *Change) int { return cmp.Compare(b.Seq, a.Seq) })
	changedSince := map[string]bool{}
	overtaken := func(path string) bool {
		for ; path != ""; path, _ = disk.Split(path) {
			if changedSince[path] {
				return true
			}
		}
		return false
	}
	for _, change := range changes {
		if change.Op == OpSetAttrs || change.Op >= OpRebuild || change.Held {
			continue
		}
		if !overtaken(change.Path) && !overtaken(change.From) && s.neverHappened(change) {
			if err := s.write(change.erasures()...); err != nil {
				return err
			}
			continue
		}
		changedSince[change.Path] = true
		if change.Op != OpLink && change.From != "" {
			changedSince[change.From] = true
		}
	}
	return nil
}

// neverHappened leaves a change with a version alone: the version must not lose its record.
func (s *Store) neverHappened(change *Change) bool {
	if change.Content != NotKept {
		return false
	}
	switch change.Op {
	case OpCreate, OpLink:
		_, err := disk.StatPath(s.root, change.Path)
		return disk.Absent(err)
	case OpDelete:
		return s.isAt(change.Path, change.Before.ID)
	case OpRename, OpExchange:
		return s.isAt(change.From, change.After.ID)
	}
	return false
}

func (s *Store) isAt(path string, id disk.ID) bool {
	stat, err := disk.StatPath(s.root, path)
	return err == nil && stat.ID == id
}
