package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/versions"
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

// Check compares records and versions, both ways.
func (s *Store) Check(ctx context.Context, repair bool) (CheckReport, error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	defer s.meter.end()
	s.meter.begin("verifying the journal", 0)
	c := checker{Store: s, repair: repair, report: CheckReport{Rebuilt: s.rebuilt}}
	err := s.db.Verify()
	if repair && errors.Is(err, ErrDamaged) {
		s.meter.begin("rebuilding the journal", 0)
		c.report.Rebuilt, c.salvaged, err = true, true, s.rebuildJournal()
	}
	if err != nil {
		return CheckReport{}, err
	}
	s.rebuilt = false
	s.completeIndex()
	c.below = s.doneBelow()
	if err := s.flush(); err != nil {
		return c.report, err
	}
	steps, strangers, err := s.knownSteps(1)
	if err != nil {
		return c.report, err
	}
	c.noteStrangers(strangers)
	s.meter.begin("checking versions", len(steps))
	for _, id := range steps {
		// Only this check gives their records back to the versions of a journal that was just rebuilt.
		if ctx.Err() != nil && !c.salvaged {
			return c.report, ctx.Err()
		}
		s.meter.nextStep()
		if err := c.step(id); err != nil {
			return c.report, err
		}
		fault.Linger("step checked")
	}
	if c.salvaged {
		c.report.Findings = slices.DeleteFunc(c.report.Findings, func(f Finding) bool { return f.Problem == ProblemOrphan })
		if err := s.write(kv.Write{Key: schema.Key(schema.TotalsTag)}); err != nil {
			return c.report, err
		}
	}
	if repair {
		s.versions.TrySweep()
	}
	for step, err := range AllSteps(s) {
		if err != nil {
			return c.report, err
		}
		if step.Incomplete && step.Kind != KindHousekeeping {
			c.report.Incomplete++
		}
	}
	if !repair {
		return c.report, nil
	}
	return c.report, s.Sync()
}

// A checker compares the records of steps with their versions.
type checker struct {
	*Store
	repair bool
	// crashed means that a record may be ahead of an operation that never came.
	crashed bool
	// salvaged means that the journal has just been repaired, so that versions without records are no news.
	salvaged bool
	below    uint64 // records from this number up may still be under way
	report   CheckReport
}

func (c *checker) noteStrangers(names []string) {
	for _, name := range names {
		c.report.Findings = append(c.report.Findings, Finding{Problem: ProblemStranger, Path: name})
	}
}

// found notes a problem and, if the check repairs, applies the remedy.
func (c *checker) found(problem Problem, step StepID, path string, remedy func() error) error {
	c.report.Findings = append(c.report.Findings, Finding{Problem: problem, Step: step, Path: path, Repaired: c.repair})
	if !c.repair {
		return nil
	}
	return remedy()
}

func (c *checker) step(id StepID) error {
	found, strangers, err := c.versions.Versions(uint64(id))
	if err != nil {
		return err
	}
	c.noteStrangers(strangers)
	c.report.Steps++
	step, err := schema.Get[Step](c.db, stepKey(id))
	if errors.Is(err, ErrNotFound) && c.repair {
		step, err = c.adoptStep(id)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if step.Expiry != nil {
		if len(found) == 0 && !c.crashed {
			return nil
		}
		return c.found(ProblemLeftover, id, "", func() error { return c.destroy(id) })
	}

	findings := len(c.report.Findings)
	err = c.eachChange(id, func(change *Change) error {
		c.meter.nextChange()
		version, present := found[change.Seq]
		if present = present && version == change.version(); present {
			delete(found, change.Seq)
		}
		if change.Seq >= c.below {
			return nil
		}
		return c.change(change, step.Kind, present)
	})
	for _, seq := range slices.Sorted(maps.Keys(found)) {
		if err == nil && c.crashed && schema.Has(c.db, holdKey(id)) && seq >= c.mark.RepairFromSeq {
			err = c.versions.Remove(found[seq]) // a hold was cut short, so its command was not let through
		} else if err == nil && !c.underWay(id, seq) {
			err = c.found(ProblemOrphan, id, found[seq].Path, func() error { return c.adopt(found[seq], step.Kind) })
		}
	}
	if err != nil || !c.repair || !c.crashed && !c.salvaged && len(c.report.Findings) == findings {
		return err
	}
	return c.recount(id)
}

// underWay tells a version that a running change has just made from an orphan.
func (c *checker) underWay(step StepID, seq uint64) bool {
	c.mu.Lock()
	_, inFlight := c.inFlight[seq]
	c.mu.Unlock()
	_, err := c.Store.change(step, seq)
	return inFlight || seq >= c.below && err == nil
}

func (c *checker) change(change *Change, kind Kind, present bool) error {
	rewrite := func() error { return c.write(change.writes(kind)...) }
	switch {
	case change.Content == Purged && present:
		return c.found(ProblemLeftover, change.Step, change.Path, func() error { return c.versions.Remove(change.version()) })
	case change.Content != Kept && !present:
		return nil
	case !present && c.crashed && change.Seq >= c.mark.RepairFromSeq:
		// The version comes first, or with the operation: without it, nothing happened.
		return c.write(change.erasures()...)
	case !present:
		return c.missing(change, rewrite)
	case change.Content == Returned:
		return c.found(ProblemOrphan, change.Step, change.Path, func() error { // the move never came
			change.Content, change.Return = Kept, nil
			return rewrite()
		})
	case change.Pooled != nil:
		return c.pooled(change, rewrite)
	}
	c.report.Versions++
	version, err := c.describeVersion(change.version())
	if err != nil {
		return err
	}
	if c.crashed && change.Seq >= c.mark.RepairFromSeq && !change.Held && c.keptInVain(change, version) {
		return errors.Join(c.versions.Remove(change.version()), c.write(change.erasures()...))
	}
	// With no mount, a tool that edits whatever it finds can reach a version.
	// An archive that keeps only whole seconds, as tar's usual format does, is no such tool.
	archived := version.Mtime == disk.Time{Sec: change.Before.Mtime.Sec}
	edited := !c.crashed && version.IsRegular() && version.Mtime != change.Before.Mtime && !archived
	if change.Content == Kept && version.Type() == change.Before.Type() && version.Size == change.Before.Size && !edited {
		return nil
	}
	// Whatever is there now is all that there is to bring back.
	return c.found(ProblemAltered, change.Step, change.Path, func() error {
		change.Content, change.Before = Kept, version
		return rewrite()
	})
}

func (c *checker) missing(change *Change, rewrite func() error) error {
	return c.found(ProblemMissing, change.Step, change.Path, func() error {
		change.Content = Lost
		return rewrite()
	})
}

// keptInVain reports whether a delete or a rename stopped after keeping its
// target, which is still in place. A version that is a link to it would change with it.
func (c *checker) keptInVain(change *Change, version *disk.Entry) bool {
	live, err := disk.StatPath(c.root, change.Path)
	if err != nil {
		return false
	}
	if live.ID == version.ID && live.Device == version.Device {
		return true
	}
	return change.Op != OpOverwrite && live.ID == change.Before.ID && live.Ctime == change.Before.Ctime && live.SameContent(&change.Before.Stat)
}

func (s *Store) describeVersion(key versions.Key) (*disk.Entry, error) {
	fd, err := s.versions.Find(key)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	return s.Describe(fd, "")
}

// adoptStep makes a record for a step that is known by its folder alone.
func (c *checker) adoptStep(id StepID) (Step, error) {
	step := adoptedStep(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextStep = max(c.nextStep, id+1)
	return step, c.write(schema.Put(stepKey(id), step))
}

// adopt makes a record for a version from its place, and what it says of itself.
func (c *checker) adopt(key versions.Key, kind Kind) (err error) {
	c.mu.Lock()
	c.nextSeq = max(c.nextSeq, key.Seq+1)
	c.mu.Unlock()
	change := &Change{Step: StepID(key.Step), Seq: key.Seq, Op: OpOverwrite, Path: key.Path, Content: Kept}
	if key.Cause == versions.Indexed {
		if err := c.describePooled(key, change); err != nil || change.Pooled == nil {
			return err
		}
		c.report.Versions++
		return c.write(append(change.writes(kind), change.asNewest())...)
	}
	if change.Before, err = c.describeVersion(key); err != nil {
		return err
	}
	if change.Time = change.Before.Ctime; key.Cause == versions.Deleted {
		change.Op = OpDelete
	}
	if change.Before.Links > 1 && c.isAt(key.Path, change.Before.ID) {
		return c.versions.Remove(key) // linked for a rename that never came
	}
	c.report.Versions++
	return c.write(change.writes(kind)...)
}

// describePooled fills in a change from its version. It leaves a damaged index to the person: the blocks that it named may be a file's only copy.
func (c *checker) describePooled(key versions.Key, change *Change) (err error) {
	if change.Before, change.Pooled, change.Time, err = c.versions.DescribePooled(key); errors.Is(err, versions.ErrDamaged) {
		c.noteStrangers([]string{fmt.Sprintf("%d/%s", key.Step, key.Name())})
		return nil
	}
	return err
}

// recount brings a step's totals in line with its changes.
func (c *checker) recount(id StepID) error {
	var bytes int64
	var first, last disk.Time
	c.mu.Lock()
	wasActive := c.mark.isActive(id)
	c.mu.Unlock()
	err := c.eachChange(id, func(change *Change) error {
		bytes += change.heldBytes()
		if first = change.Time; last == (disk.Time{}) {
			last = change.Time
		}
		return nil
	})
	return errors.Join(err, c.update(id, func(step *Step) {
		step.Bytes, step.Summary = bytes, nil
		step.Revision++
		if now := disk.TimeOf(time.Now()); c.crashed && wasActive {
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

// pooled checks a change against its index, which is present, and that against its pool.
func (c *checker) pooled(change *Change, rewrite func() error) error {
	effort := versions.TrustSeal
	if c.crashed {
		effort = versions.TrustIndex
	} else if c.repair {
		effort = versions.ReadBlocks
	}
	sum, err := c.versions.PresentSum(change.version(), effort)
	if err != nil {
		_ = c.describePooled(change.version(), &Change{}) // to name the index, if that is what is damaged
	}
	switch {
	case errors.Is(err, versions.ErrDamaged) || disk.Absent(err):
		if change.Content != Kept {
			return nil
		}
		return c.missing(change, rewrite)
	case err != nil:
		return err
	}
	if c.report.Versions++; change.Content == Kept && sum == change.Pooled.Sum {
		return nil
	}
	// Whatever is there now is all that there is to bring back.
	return c.found(ProblemAltered, change.Step, change.Path, func() error {
		change.Content, change.Pooled.Sum = Kept, sum
		return rewrite()
	})
}
