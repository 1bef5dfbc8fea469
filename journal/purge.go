package journal

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
	"guardfs/journal/internal/fault"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/quarantine"
	"guardfs/policy"
)

// A PurgeRequest selects versions to destroy.
type PurgeRequest struct {
	Paths  []string // files or folders
	All    bool
	DryRun bool
}

// Purge implements [Journal]. No checkpoint stands in its way.
func (s *Store) Purge(request PurgeRequest) (Reclaimed, error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	defer s.meter.end()
	usage, err := s.Usage()
	if err != nil {
		return Reclaimed{}, err
	}
	var steps, all []Step
	err = scan(s.db, kv.Range{Prefix: key(stepTag)}, func(step Step) error {
		if all = append(all, step); step.Expiry == nil {
			steps = append(steps, step)
		}
		return nil
	})
	result := Reclaimed{Held: usage.Bytes}
	if err != nil {
		return result, err
	}
	if !request.DryRun && (request.All || len(request.Paths) > 0) {
		// The paths are left out: a name can be what is to be forgotten.
		call := Call{Agent: "person", Command: map[bool]string{true: "guardfs purge --all", false: "guardfs purge ..."}[request.All]}
		if _, err := s.Record(Ruling{Call: call, Decision: policy.Allow, Code: policy.PurgedByPerson}); err != nil {
			return result, err
		}
	}
	if !request.All {
		err := s.purgePaths(request, steps, &result)
		return result, err
	}
	due := map[StepID]policy.Code{}
	for _, step := range steps {
		due[step.ID] = policy.PurgedByPerson
		result.count(step)
	}
	if result.Bytes, result.Held = usage.Bytes, 0; request.DryRun {
		return result, nil
	}
	var sessions []string
	err = scan(s.db, kv.Range{Prefix: key(sessionTag)}, func(session Session) error {
		sessions = append(sessions, session.ID)
		return nil
	})
	if err := errors.Join(err, s.expire(due), s.sweep()); err != nil {
		return result, err
	}
	return result, s.purgeCommands(all, sessions, func(string) bool { return true })
}

func (s *Store) purgePaths(request PurgeRequest, steps []Step, result *Reclaimed) error {
	wanted, err := s.trace(request.Paths, steps)
	if err != nil {
		return err
	}
	var writers []Step
	var removals []func() error
	pooled := map[quarantine.Key]bool{}
	s.meter.begin("finding versions", len(steps))
	for _, step := range steps {
		s.meter.nextStep()
		var doomed []*Change
		didMore, wrote := false, false
		err := s.eachChange(step.ID, func(change *Change) error {
			s.meter.nextChange()
			wrote = wrote || change.writesContent() && wanted.concerns(change)
			// A pooled version that counts as lost may have left some of its blocks.
			if (change.Content == Kept || change.Content == Lost && change.Pooled != nil) && wanted.covers(change) {
				doomed = append(doomed, change)
			} else if !wanted.concerns(change) {
				didMore = true
			}
			return nil
		})
		if err != nil {
			return err
		}
		if wrote && !step.Kind.Recovers() && step.Command != purgedCommand {
			writers = append(writers, step)
		}
		if len(doomed) == 0 {
			continue
		}
		result.Steps++
		for _, change := range doomed {
			if result.Versions++; change.Pooled != nil {
				pooled[change.version()] = true
			}
			result.Bytes += change.heldBytes()
			result.Held -= change.heldBytes()
			if len(result.Paths) < 10 && !slices.Contains(result.Paths, change.Path) {
				result.Paths = append(result.Paths, change.Path)
			}
		}
		removals = append(removals, func() error {
			if didMore {
				return s.purgeVersions(step, doomed)
			}
			return s.expire(map[StepID]policy.Code{step.ID: policy.PurgedByPerson})
		})
	}
	blocks := s.pooledBytesOf(pooled)
	result.Bytes, result.Held = result.Bytes+blocks, result.Held-blocks
	if result.Commands = len(writers); request.DryRun {
		return nil
	}
	for _, remove := range removals {
		if err := remove(); err != nil {
			return err
		}
	}
	// Even with no version left to purge, an earlier purge may have failed here.
	swept := s.sweep()
	if result.Versions+result.Commands == 0 {
		return swept
	}
	return errors.Join(swept, s.purgeCommands(writers, nil, func(command string) bool {
		// A command that only made the file has no step where there is no mount.
		return slices.ContainsFunc(writers, func(step Step) bool { return step.Command == command }) ||
			slices.ContainsFunc(request.Paths, func(path string) bool {
				_, name := disk.Split(path)
				return strings.Contains(command, name)
			})
	}))
}

func (c *Change) writesContent() bool {
	return c.Op == OpOverwrite || c.Op == OpAppend || c.Op == OpCreate && c.Type != unix.S_IFDIR
}

const purgedCommand = "(command line purged)"

// purgeCommands blanks the command lines that wrote purged files, since `echo
// SECRET > file` holds a version too, and leaves no trace of the old records.
// Their sessions' commands go too, for they may have handed the secret down.
func (s *Store) purgeCommands(writers []Step, sessions []string, rulings func(command string) bool) error {
	s.meter.begin("scrubbing the journal", 0)
	if err := s.purgeRulings(rulings); err != nil {
		return err
	}
	for _, step := range writers {
		if err := s.Relabel(step.ID, purgedCommand); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		sessions = append(sessions, step.Session)
	}
	slices.Sort(sessions)
	for _, id := range slices.Compact(sessions) {
		session, err := s.Session(id)
		if err == nil {
			session.Command = purgedCommand
			err = s.write(put(sessionKey(session.ID), session))
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if err := errors.Join(s.Sync(), s.db.Sync(), s.space.Secure()); err != nil {
		return err
	}
	return s.db.Scrub()
}

// purgeVersions destroys some of a step's versions, and leaves the rest restorable.
func (s *Store) purgeVersions(step Step, doomed []*Change) error {
	release, err := s.hold(step.ID)
	if err != nil {
		return err
	}
	s.meter.begin("removing versions", 0)
	var freed int64
	for _, change := range doomed {
		freed += change.heldBytes()
		change.Content, change.Code = Purged, policy.PurgedByPerson
		change.Before.Xattrs, change.Before.Target = nil, ""
		if err := s.write(change.writes(step.Kind)...); err != nil {
			return err
		}
	}
	err = s.update(step.ID, func(step *Step) { step.Bytes -= freed })
	if err := errors.Join(err, s.Sync(), fault.At("remove purged")); err != nil {
		return err
	}
	for _, change := range doomed {
		s.meter.nextChange()
		if err := s.versions.Remove(change.version()); err != nil {
			return err
		}
	}
	release()
	return s.Sync()
}

// A lineage is some paths, with the other names that their files have had. A
// secret that was renamed, or saved through a temporary file, is in those too.
type lineage struct {
	// paths holds the change before which each path counts. Later, it may be another file's.
	paths map[string]uint64
	// files holds the same for each file. One that was moved out of a folder has a life of its own.
	files map[disk.ID]uint64
}

func (l lineage) hasPath(path string, seq uint64) bool {
	for path != "" && seq >= l.paths[path] {
		path, _ = disk.Split(path)
	}
	return seq < l.paths[path]
}

func (l lineage) covers(change *Change) bool {
	return l.hasPath(change.Path, change.Seq) || change.Before != nil && change.Seq < l.files[change.Before.ID]
}

// concerns is covers, and also takes in the making of the temporary file.
func (l lineage) concerns(change *Change) bool {
	return l.covers(change) || change.Op == OpCreate && change.After != nil && change.Seq < l.files[change.After.ID]
}

func (s *Store) trace(paths []string, steps []Step) (lineage, error) {
	found := lineage{paths: map[string]uint64{}, files: map[disk.ID]uint64{}}
	for _, path := range paths {
		found.paths[path] = math.MaxUint64
	}
	eachChange := func(visit func(*Change)) (err error) {
		s.meter.begin("following renames", len(steps))
		for _, step := range steps {
			s.meter.nextStep()
			err = errors.Join(err, s.eachChange(step.ID, func(change *Change) error {
				s.meter.nextChange()
				visit(change)
				return nil
			}))
		}
		return err
	}
	var moves []*Change
	err := eachChange(func(change *Change) {
		if change.Op == OpRename && change.After != nil && change.After.IsDir() {
			moves = append(moves, change)
		}
	})
	// Going back in time, a folder's move gives the paths inside it an older name.
	slices.SortFunc(moves, func(a, b *Change) int { return cmp.Compare(b.Seq, a.Seq) })
	for _, move := range moves {
		for path, until := range maps.Clone(found.paths) {
			older := move.From
			if disk.Within(path, move.Path) {
				older += strings.TrimPrefix(path, move.Path)
			} else if !disk.Within(move.Path, path) {
				continue
			}
			if move.Seq < until {
				found.paths[older] = max(found.paths[older], move.Seq)
			}
		}
	}
	return found, errors.Join(err, eachChange(func(change *Change) {
		if change.Before != nil {
			found.meet(change.Before.ID, change.Path, change.Seq)
		}
		if change.After != nil {
			found.meet(change.After.ID, change.Path, change.Seq)
		}
		if change.After != nil && change.From != "" {
			found.meet(change.After.ID, change.From, change.Seq)
		}
	}))
}

// meet notes that a file was at a path. One that was named itself is followed wherever it goes next.
func (l lineage) meet(file disk.ID, path string, seq uint64) {
	if seq < l.paths[path] {
		l.files[file] = math.MaxUint64
	} else if l.hasPath(path, seq) {
		l.files[file] = max(l.files[file], seq+1)
	}
}
