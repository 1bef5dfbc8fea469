// Package database keeps a recovery from corrupting a SQLite or DuckDB database.
//
// A database is its file and the logs beside it. A log from one moment, replayed into the file
// of another, corrupts it, and a file without its log lacks rows. So they go back together, and
// never under a process that has them open.
package database

import (
	"bytes"
	"fmt"

	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// An Error means that a recovery would corrupt a database. Process, if set, has it open, and would mix the pages and
// the log that it knows with the restored ones. Otherwise an undo would put a log beside a file that it does not belong to.
type Error struct{ Path, Process string }

func (e *Error) Error() string { return fmt.Sprintf("the database %q would be corrupted", e.Path) }

// signatures are at fixed offsets in a database or its log. A name is no proof: notes-journal may be a diary.
var signatures = []struct {
	offset int
	text   string
}{
	{0, policy.SQLiteSignature},
	{0, "\x37\x7f\x06\x82"}, {0, "\x37\x7f\x06\x83"}, // its write-ahead log, by byte order
	{0, "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"}, // its rollback log
	{8, "DUCK"},
}

func hasSignature(j locate.Journal, source locate.Source) bool {
	content, err := source.Open(j)
	if err != nil {
		return false
	}
	defer content.Close()
	start := make([]byte, 16)
	if content.ReadFull(start, 0) != nil {
		return false
	}
	for _, signature := range signatures {
		if bytes.HasPrefix(start[signature.offset:], []byte(signature.text)) {
			return true
		}
	}
	return false
}

// Is reports whether the file at a path now is one. An encrypted one shows only by its log.
func Is(j locate.Journal, path string) bool {
	return hasSignature(j, locate.Source{Path: path}) || hasSignature(j, locate.Source{Path: path + policy.SQLiteLog})
}

// WasPart reports whether the earlier file at a path was a database or one of its logs.
func WasPart(j locate.Journal, path string, file *rewind.File) bool {
	database, isLog := policy.DatabaseOf(path)
	if file.Source == nil || !file.Was.IsRegular() || !isLog && !policy.MayBeDatabase(file.Was.Size) {
		return false
	}
	source, problem := locate.Earlier(j, file)
	if problem == "" && file.Was.Size > 0 && hasSignature(j, source) {
		return true
	}
	if isLog {
		return Is(j, database)
	}
	indexed, _ := j.History(journal.HistoryQuery{Path: path + policy.LogIndex, Limit: 1}) // the plan reports a failure
	return len(indexed) > 0
}
