package locate

import (
	"time"

	"guardfs/internal/disk"
	"guardfs/journal"
)

// First returns the first change that a query selects, or nil.
func First(j journal.Searcher, query journal.HistoryQuery) (*journal.Change, error) {
	query.Limit = 1
	changes, err := j.History(query)
	if len(changes) == 0 {
		return nil, err
	}
	return &changes[0], err
}

// Next returns the first change after seq to path or to a folder above it, or nil.
func Next(j journal.Searcher, path string, seq uint64) (next *journal.Change, err error) {
	for ; path != ""; path, _ = disk.Split(path) {
		change, err := First(j, journal.HistoryQuery{Path: path, After: seq})
		if err != nil {
			return nil, err
		}
		if change != nil && (next == nil || change.Seq < next.Seq) {
			next = change
		}
	}
	return next, nil
}

// Previous returns the last change to a path before seq, or nil. A hold changes nothing, and does not count.
func Previous(j journal.Searcher, path string, seq uint64) (*journal.Change, error) {
	for change, err := range journal.AllHistory(j, journal.HistoryQuery{Path: path, Before: seq, Limit: 1}) {
		if err != nil || change.Op < journal.OpRebuild && !change.Nameless {
			return &change, err
		}
	}
	return nil, nil
}

// LeftBy returns what a change to a path left there, and whether that is known.
func LeftBy(change *journal.Change, path string) (left *disk.Stat, known bool) {
	switch {
	case change.Op == journal.OpDelete || change.Op == journal.OpRename && change.Path != path:
		return nil, true
	case change.Op == journal.OpExchange && change.From == path:
		return &change.Before.Stat, true
	case change.After == nil:
		return nil, false
	}
	return &change.After.Stat, true
}

// FoundBy returns what a change found at a path, or nil if it does not say.
func FoundBy(change *journal.Change, path string) *disk.Stat {
	switch {
	case change.From == path && change.After != nil:
		return &change.After.Stat
	case change.Path == path && change.Before != nil:
		return &change.Before.Stat
	}
	return nil
}

// WrittenAfter reports whether a file got its bytes after a time. The modification time alone may have been set to anything.
func WrittenAfter(file *disk.Stat, when time.Time) bool {
	return file.Mtime.Time().After(when) && file.Ctime.Time().After(when)
}
