package journal

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/quarantine"
	"guardfs/journal/internal/schema"
)

// A Problem is one kind of disagreement between records and versions.
type Problem string

// The problems.
const (
	ProblemMissing  Problem = "missing"  // a record without its version
	ProblemAltered  Problem = "altered"  // a version that is not as its record says
	ProblemOrphan   Problem = "orphan"   // a version without its record
	ProblemLeftover Problem = "leftover" // a version that was to be destroyed
	ProblemStranger Problem = "stranger" // something in the quarantine that is no version
)

// A Finding is one problem with one version.
type Finding struct {
	Problem  Problem
	Step     StepID
	Path     string // in the workspace; of a stranger, in the quarantine
	Repaired bool
}

// A CheckReport is the result of comparing records and versions.
type CheckReport struct {
	Steps, Versions int
	Findings        []Finding
	// Rebuilt means that the journal was damaged, and has been replaced.
	Rebuilt bool
	// Incomplete counts the steps that damage may have cost records, now or earlier.
	Incomplete int
}

// Check implements [Upkeep].
func (s *Store) Check(ctx context.Context, repair bool) (CheckReport, error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	defer s.meter.end()
	s.meter.begin("verifying the journal", 0)
	a := audit{Store: s, repair: repair, report: CheckReport{Rebuilt: s.rebuilt}}
	err := s.db.Verify()
	if repair && errors.Is(err, ErrDamaged) {
		s.meter.begin("rebuilding the journal", 0)
		a.report.Rebuilt, a.salvaged, err = true, true, s.repairJournal()
	}
	if err != nil {
		return CheckReport{}, err
	}
	s.rebuilt = false
	s.mu.Lock()
	a.below = s.nextSeq
	for seq := range s.inFlight {
		a.below = min(a.below, seq)
	}
	s.mu.Unlock()
	if err := s.flush(); err != nil {
		return a.report, err
	}
	steps, strangers, err := s.knownSteps(1)
	if err != nil {
		return a.report, err
	}
	a.noteStrangers(strangers)
	s.meter.begin("checking versions", len(steps))
	for _, id := range steps {
		// Only this audit gives their records back to the versions of a journal that was just rebuilt.
		if ctx.Err() != nil && !a.salvaged {
			return a.report, ctx.Err()
		}
		s.meter.nextStep()
		if err := a.step(id); err != nil {
			return a.report, err
		}
		fault.Linger("step checked")
	}
	if a.salvaged {
		a.report.Findings = slices.DeleteFunc(a.report.Findings, func(f Finding) bool { return f.Problem == ProblemOrphan })
		if err := s.write(kv.Write{Key: schema.Key(schema.TotalsTag)}); err != nil {
			return a.report, err
		}
	}
	if repair {
		s.trySweep()
	}
	for step, err := range AllSteps(s) {
		if err != nil {
			return a.report, err
		}
		if step.Incomplete && step.Kind != KindHousekeeping {
			a.report.Incomplete++
		}
	}
	if !repair {
		return a.report, nil
	}
	return a.report, s.Sync()
}

// An audit compares the records of steps with their versions.
type audit struct {
	*Store
	repair bool
	// crashed means that a record may be ahead of an operation that never came.
	crashed bool
	// salvaged means that the journal has just been repaired, so that versions without records are no news.
	salvaged bool
	below    uint64 // records from this number up may still be under way
	report   CheckReport
}

func (a *audit) noteStrangers(names []string) {
	for _, name := range names {
		a.report.Findings = append(a.report.Findings, Finding{Problem: ProblemStranger, Path: name})
	}
}

// found notes a problem and, if the audit repairs, applies the remedy.
func (a *audit) found(problem Problem, step StepID, path string, remedy func() error) error {
	a.report.Findings = append(a.report.Findings, Finding{Problem: problem, Step: step, Path: path, Repaired: a.repair})
	if !a.repair {
		return nil
	}
	return remedy()
}

func (a *audit) step(id StepID) error {
	versions, strangers, err := a.versions.Versions(uint64(id))
	if err != nil {
		return err
	}
	a.noteStrangers(strangers)
	a.report.Steps++
	step, err := schema.Get[Step](a.db, stepKey(id))
	if errors.Is(err, ErrNotFound) && a.repair {
		step, err = a.adoptStep(id)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if step.Expiry != nil {
		if len(versions) == 0 && !a.crashed {
			return nil
		}
		return a.found(ProblemLeftover, id, "", func() error { return a.destroy(id) })
	}

	findings := len(a.report.Findings)
	err = a.eachChange(id, func(change *Change) error {
		a.meter.nextChange()
		version, present := versions[change.Seq]
		if present = present && version == change.version(); present {
			delete(versions, change.Seq)
		}
		if change.Seq >= a.below {
			return nil
		}
		return a.change(change, step.Kind, present)
	})
	for _, seq := range slices.Sorted(maps.Keys(versions)) {
		if err == nil && a.crashed && schema.Has(a.db, holdKey(id)) && seq >= a.mark.UnsettledSeq {
			err = a.versions.Remove(versions[seq]) // a hold was cut short, so its command was not let through
		} else if err == nil && !a.underWay(id, seq) {
			err = a.found(ProblemOrphan, id, versions[seq].Path, func() error { return a.adopt(versions[seq], step.Kind) })
		}
	}
	if err != nil || !a.repair || !a.crashed && !a.salvaged && len(a.report.Findings) == findings {
		return err
	}
	return a.recount(id)
}

// underWay tells a version that a running change has just made from an orphan.
func (a *audit) underWay(step StepID, seq uint64) bool {
	a.mu.Lock()
	_, inFlight := a.inFlight[seq]
	a.mu.Unlock()
	_, err := a.Store.change(step, seq)
	return inFlight || seq >= a.below && err == nil
}

func (a *audit) change(change *Change, kind Kind, present bool) error {
	rewrite := func() error { return a.write(change.writes(kind)...) }
	switch {
	case change.Content == Purged && present:
		return a.found(ProblemLeftover, change.Step, change.Path, func() error { return a.versions.Remove(change.version()) })
	case change.Content != Kept && !present:
		return nil
	case !present && a.crashed && change.Seq >= a.mark.UnsettledSeq:
		// The version comes first, or with the operation: without it, nothing happened.
		return a.write(change.erasures()...)
	case !present:
		return a.found(ProblemMissing, change.Step, change.Path, func() error {
			change.Content = Lost
			return rewrite()
		})
	case change.Content == Returned:
		return a.found(ProblemOrphan, change.Step, change.Path, func() error { // the move never came
			change.Content, change.Return = Kept, nil
			return rewrite()
		})
	case change.Pooled != nil:
		return a.pooled(change, rewrite)
	}
	a.report.Versions++
	version, err := a.describeVersion(change.version())
	if err != nil {
		return err
	}
	if a.crashed && change.Seq >= a.mark.UnsettledSeq && !change.Held && a.keptInVain(change, version) {
		return errors.Join(a.versions.Remove(change.version()), a.write(change.erasures()...))
	}
	// With no mount, a tool that edits whatever it finds can reach a version.
	// An archive that keeps only whole seconds, as tar's usual format does, is no such tool.
	archived := version.Mtime == disk.Time{Sec: change.Before.Mtime.Sec}
	edited := !a.crashed && version.IsRegular() && version.Mtime != change.Before.Mtime && !archived
	if change.Content == Kept && version.Type() == change.Before.Type() && version.Size == change.Before.Size && !edited {
		return nil
	}
	// Whatever is there now is all that there is to bring back.
	return a.found(ProblemAltered, change.Step, change.Path, func() error {
		change.Content, change.Before = Kept, version
		return rewrite()
	})
}

// keptInVain reports whether a delete or a rename stopped after keeping its
// target, which is still in place. A version that is a link to it would change with it.
func (a *audit) keptInVain(change *Change, version *disk.Entry) bool {
	live, err := disk.StatPath(a.root, change.Path)
	if err != nil {
		return false
	}
	if live.ID == version.ID && live.Device == version.Device {
		return true
	}
	return change.Op != OpOverwrite && live.ID == change.Before.ID && live.Ctime == change.Before.Ctime && live.SameContent(&change.Before.Stat)
}

func (s *Store) describeVersion(key quarantine.Key) (*disk.Entry, error) {
	fd, err := s.versions.Find(key)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return s.describe(fd, "")
}

// adoptStep makes a record for a step that is known by its folder alone.
func (a *audit) adoptStep(id StepID) (Step, error) {
	step := adoptedStep(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nextStep = max(a.nextStep, id+1)
	return step, a.write(schema.Put(stepKey(id), step))
}

// adopt makes a record for a version from its place and its own attributes.
func (a *audit) adopt(key quarantine.Key, kind Kind) error {
	if key.Cause == quarantine.Pooled {
		return a.adoptPooled(key, kind)
	}
	version, err := a.describeVersion(key)
	if err != nil {
		return err
	}
	change := &Change{Step: StepID(key.Step), Seq: key.Seq, Time: version.Ctime, Op: OpOverwrite, Path: key.Path, Before: version, Content: Kept}
	if key.Cause == quarantine.Deleted {
		change.Op = OpDelete
	}
	a.mu.Lock()
	a.nextSeq = max(a.nextSeq, key.Seq+1)
	a.mu.Unlock()
	if version.Links > 1 && a.isAt(key.Path, version.ID) {
		return a.versions.Remove(key) // linked for a rename that never came
	}
	a.report.Versions++
	return a.write(change.writes(kind)...)
}

// recount brings a step's totals in line with its changes.
func (a *audit) recount(id StepID) error {
	var bytes int64
	var first, last disk.Time
	a.mu.Lock()
	wasActive := a.mark.isActive(id)
	a.mu.Unlock()
	err := a.eachChange(id, func(change *Change) error {
		bytes += change.heldBytes()
		if first = change.Time; last == (disk.Time{}) {
			last = change.Time
		}
		return nil
	})
	return errors.Join(err, a.update(id, func(step *Step) {
		step.Bytes, step.Summary = bytes, nil
		step.Revision++
		if now := disk.TimeOf(time.Now()); a.crashed && wasActive {
			step.Interrupted = &now
		}
		if step.Command == adoptedCommand && first != (disk.Time{}) {
			step.Start, step.End = first, first
		}
		if last.Time().After(step.End.Time()) {
			step.End = last
		}
	}))
}
