package restore

import (
	"maps"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
)

// A databaseSet is a database and its logs as they were at one moment.
type databaseSet struct {
	losses []loss
	// absent are the logs that it did not have then. Any that is there now must go.
	absent []string
}

// takeDatabases takes the parts of databases out of the losses, and returns whole sets in their place.
func (f *finder) takeDatabases(losses []loss) (rest []loss, sets map[string]databaseSet, err error) {
	// The change that ended a version of the file itself says best which moment is meant.
	anchors, own := maps.Clone(f.logged), map[string]loss{}
	for _, l := range losses {
		if l.by == nil || !wasOfDatabase(f, l.path, l.file) {
			continue
		}
		database, isLog := policy.DatabaseOf(l.path)
		if _, known := own[database]; known || f.logged[database] != nil {
			continue
		}
		if anchor := anchors[database]; !isLog || anchor == nil || l.by.Seq < anchor.Seq {
			anchors[database] = l.by
		}
		if !isLog {
			own[database] = l
		}
	}
	// A log comes and goes with each use of its database. What a set lacks is worked out for it as a whole.
	f.gaps = slices.DeleteFunc(f.gaps, func(gap Conflict) bool {
		database, isLog := policy.DatabaseOf(gap.Path)
		return isLog && anchors[database] != nil
	})
	sets = map[string]databaseSet{}
	for _, database := range slices.Sorted(maps.Keys(anchors)) {
		var file *loss
		if l, known := own[database]; known {
			file = &l
		}
		if sets[database], err = f.setBefore(database, anchors[database], file); err != nil {
			return nil, nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(losses), func(l loss) bool {
		database, _ := policy.DatabaseOf(l.path)
		return anchors[database] != nil && !l.file.Was.IsDir()
	}), sets, nil
}

// setBefore returns a database as it was before a change to one of its parts. file is the version of its file, if that is settled.
func (f *finder) setBefore(database string, anchor *journal.Change, file *loss) (set databaseSet, err error) {
	moment, cutShort, err := f.momentBefore(database, anchor, file)
	if err != nil {
		return set, err
	}
	if cutShort {
		f.gaps = append(f.gaps, gap(database, "its log went on being written after step %d, so it comes back as it was before step %d", anchor.Step, moment.Step))
	}
	for _, part := range policy.DatabaseParts(database) {
		if part == database && file != nil {
			set.losses = append(set.losses, *file)
			continue
		}
		held, err := f.partBefore(part, moment)
		if err != nil {
			return set, err
		}
		switch whole := held.File != nil && held.Problem == ""; {
		case whole && held.File.Was.IsDir():
		case whole:
			l := loss{path: part, file: held.File, step: anchor.Step, mayReplace: true}
			if part == database {
				if l.mayReplace, err = f.hasStayed(database, moment); err != nil {
					return set, err
				}
				// Who names a log alone has not asked to lose what the file has gained since.
				l.mayReplace = l.mayReplace && (len(f.Paths) == 0 || withinAny(database, f.Paths))
			}
			set.losses = append(set.losses, l)
		case part == database:
			f.gaps = append(f.gaps, gap(database, "it is not kept as it was before step %d, and its log is of no use without it", anchor.Step))
			return databaseSet{}, nil
		default:
			if set.absent = append(set.absent, part); held.Problem != "" && !strings.HasSuffix(part, policy.LogIndex) {
				f.gaps = append(f.gaps, gap(part, "%s; the database comes back without this log, and may lack rows", held.Problem))
			}
		}
	}
	return set, nil
}

// hasStayed reports whether no delete has come between a moment and whatever is at a path now.
func (f *finder) hasStayed(path string, moment *journal.Change) (bool, error) {
	deleted, err := f.newest(journal.HistoryQuery{Path: path, Deleted: true})
	return deleted.Change == nil || deleted.Seq < moment.Seq, err
}

// partBefore is [locate.Before], with the last word for the last change before the moment.
func (s *search) partBefore(part string, moment *journal.Change) (locate.Occupant, error) {
	held, err := locate.Before(s, part, moment, moment.Time.Time())
	if err != nil || held.File != nil {
		return held, err
	}
	last, err := s.previous(part, moment.Seq)
	if err != nil || last == nil {
		return held, err
	}
	if left, known := leftBy(last, part); known && (left == nil || left.Size == 0 && held.Problem == "") {
		return locate.Occupant{}, nil
	}
	if next, err := locate.Next(s, part, last.Seq); err != nil || next == nil && held.Problem == "" {
		return locate.Occupant{Problem: "it was deleted outside guardfs"}, err
	}
	return held, nil
}

// momentBefore returns the change before which all parts of a database were last at rest, going back from anchor. It never
// passes a change to a settled file. cutShort means that it had to go back further than anyone meant, for a log that is not kept.
func (f *finder) momentBefore(database string, anchor *journal.Change, file *loss) (moment *journal.Change, cutShort bool, err error) {
	lastWrite, err := f.previous(database, anchor.Seq)
	if err != nil {
		return nil, false, err
	}
	// Who takes back a write, or a whole step, also takes back what that step had put in the log on the way.
	rewinds := f.Step != 0 || anchor.Op <= journal.OpSetAttrs && anchor.Op != journal.OpDelete
	for moment = anchor; ; {
		var earlier *journal.Change
		for _, part := range policy.DatabaseParts(database) {
			last, err := f.previous(part, moment.Seq)
			if err != nil {
				return nil, false, err
			}
			if last == nil || file != nil && (part == database || changedSince(file.file.Was, lastWrite, last)) {
				continue
			}
			sameStep := last.Step == anchor.Step
			left, known := leftBy(last, part)
			goesOn := left != nil && last.Op != journal.OpSetAttrs && !strings.HasSuffix(part, policy.LogIndex) &&
				left.Mtime.Time().After(moment.Time.Time()) && left.Ctime.Time().After(moment.Time.Time())
			var passes bool
			switch {
			case left != nil || !known:
				passes = rewinds && sameStep || goesOn
			case part == database:
				passes = true // a log alone is nothing
			case last.Scratch():
			case lastWrite != nil && lastWrite.Step == last.Step && (!sameStep || strings.HasSuffix(part, policy.RollbackLog)):
				// The database did away with it, and not whoever removed the database.
			default:
				passes = sameStep || !rewinds
			}
			if passes && (earlier == nil || last.Seq > earlier.Seq) {
				earlier, cutShort = last, cutShort || goesOn && !rewinds && !last.Held
			}
		}
		if earlier == nil {
			return moment, cutShort, nil
		}
		moment = earlier
	}
}

// changedSince reports whether a file, whose last change on record is given, was written after another change.
func changedSince(file *disk.Entry, lastWrite, change *journal.Change) bool {
	then := change.Time.Time()
	return lastWrite != nil && lastWrite.Op != journal.OpSetAttrs && lastWrite.Seq > change.Seq || file.Mtime.Time().After(then) && file.Ctime.Time().After(then)
}

// writes reports whether a change put content at a path.
func writes(change *journal.Change, path string) bool {
	left, known := leftBy(change, path)
	return change.Op != journal.OpSetAttrs && (left != nil || !known)
}

// findLogged notes the step that was asked for, or the newest, if it changed a database through its log alone. own is the newest version of the file itself.
func (f *finder) findLogged(database string, own []loss) error {
	for _, suffix := range []string{policy.SQLiteLog, policy.DuckDBLog} {
		change, err := f.logChange(database + suffix)
		switch {
		case err != nil:
			return err
		case change == nil:
		case len(own) > 0 && own[0].by != nil && (change.Step == own[0].step || change.Seq < own[0].by.Seq || !writes(own[0].by, database)):
		case isDatabase(f, database) || f.Step != 0 && f.isAbsent(database):
			f.logged[database] = change
		}
	}
	return nil
}

// logChange returns the first change that the step asked for made to the rows in a log, or else the newest of any step.
func (f *finder) logChange(log string) (found *journal.Change, err error) {
	query := journal.HistoryQuery{Path: log, Limit: 16}
	var step journal.Step
	if f.Step != 0 {
		if step, err = f.step(f.Step); err != nil {
			return nil, err
		}
		query.BeforeStep = f.Step + 1
	}
	// A server's one long step writes to the log before and after the others.
	for change, err := range journal.AllHistory(f, query) {
		if err != nil || change.Step != f.Step && change.Time.Time().Before(step.Start.Time()) {
			return found, err
		}
		left, _ := leftBy(&change, log)
		hasRows := left != nil && left.Size > 0 || change.Replaces() && change.Before.Size > 0
		switch {
		case !hasRows || change.Op >= journal.OpRebuild || change.Op == journal.OpSetAttrs:
		case f.Step == 0:
			return &change, nil
		case change.Step == f.Step:
			found = &change
		}
	}
	return found, nil
}
