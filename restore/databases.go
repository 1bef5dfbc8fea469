package restore

import (
	"maps"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/database"
	"guardfs/restore/internal/plan"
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
		if l.by == nil || !database.WasPart(f, l.path, l.file) {
			continue
		}
		path, isLog := policy.DatabaseOf(l.path)
		if _, known := own[path]; known || f.logged[path] != nil {
			continue
		}
		if anchor := anchors[path]; !isLog || anchor == nil || l.by.Seq < anchor.Seq {
			anchors[path] = l.by
		}
		if !isLog {
			own[path] = l
		}
	}
	// A log comes and goes with each use of its database. What a set lacks is worked out for it as a whole.
	f.shortfalls = slices.DeleteFunc(f.shortfalls, func(shortfall Conflict) bool {
		path, isLog := policy.DatabaseOf(shortfall.Path)
		return isLog && anchors[path] != nil
	})
	sets = map[string]databaseSet{}
	for _, path := range slices.Sorted(maps.Keys(anchors)) {
		var file *loss
		if l, known := own[path]; known {
			file = &l
		}
		if sets[path], err = f.setBefore(path, anchors[path], file); err != nil {
			return nil, nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(losses), func(l loss) bool {
		path, _ := policy.DatabaseOf(l.path)
		return anchors[path] != nil && !l.file.Was.IsDir()
	}), sets, nil
}

// setBefore returns a database as it was before a change to one of its parts. file is the version of its file, if that is chosen.
func (f *finder) setBefore(path string, anchor *journal.Change, file *loss) (set databaseSet, err error) {
	var chosen *disk.Entry
	if file != nil {
		chosen = file.file.Was
	}
	moment, cutShort, err := database.MomentBefore(f, path, anchor, chosen, f.Step != 0)
	if err != nil {
		return set, err
	}
	if cutShort {
		f.shortfalls = append(f.shortfalls, plan.Lasting(path, "its log went on being written after step %d, so it comes back as it was before step %d", anchor.Step, moment.Step))
	}
	for _, part := range policy.DatabaseParts(path) {
		if part == path && file != nil {
			set.losses = append(set.losses, *file)
			continue
		}
		held, err := database.PartBefore(f, part, moment)
		if err != nil {
			return set, err
		}
		switch whole := held.File != nil && held.Problem == ""; {
		case whole && held.File.Was.IsDir():
		case whole:
			l := loss{path: part, file: held.File, step: anchor.Step, mayReplace: true}
			if part == path {
				if l.mayReplace, err = f.hasStayed(path, moment); err != nil {
					return set, err
				}
				// Who names a log alone has not asked to lose what the file has gained since.
				l.mayReplace = l.mayReplace && (len(f.Paths) == 0 || withinAny(path, f.Paths))
			}
			set.losses = append(set.losses, l)
		case part == path:
			f.shortfalls = append(f.shortfalls, plan.Lasting(path, "it is not kept as it was before step %d, and its log is of no use without it", anchor.Step))
			return databaseSet{}, nil
		default:
			if set.absent = append(set.absent, part); held.Problem != "" && !strings.HasSuffix(part, policy.LogIndex) {
				f.shortfalls = append(f.shortfalls, plan.Lasting(part, "%s; the database comes back without this log, and may lack rows", held.Problem))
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

// findLogged notes the step that was asked for, or the newest, if it changed a database through its log alone. own is the newest version of the file itself.
func (f *finder) findLogged(path string, own []loss) error {
	for _, suffix := range []string{policy.SQLiteLog, policy.DuckDBLog} {
		change, err := database.LogChange(f, path+suffix, f.Step)
		switch {
		case err != nil:
			return err
		case change == nil:
		case f.Step == 0 && database.IsCommit(change) && len(own) > 0 && own[0].by != nil && (own[0].by.ByDatabase || own[0].by.Seq < change.Seq) && !f.isAbsent(path):
			f.logged[path] = change // what the file has got since, it got from this log
		case len(own) > 0 && own[0].by != nil && (change.Step == own[0].step || change.Seq < own[0].by.Seq || !database.Writes(own[0].by, path)):
		case database.Is(f, path) || f.Step != 0 && f.isAbsent(path):
			f.logged[path] = change
		}
	}
	return nil
}
