package restore

import (
	"bytes"
	"strings"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// A database is its file and the logs beside it. A log from one moment, replayed into the file
// of another, corrupts it, and a file without its log lacks rows. So they go back together.

const (
	// rollbackLog holds the pages from before a transaction, which its removal commits.
	rollbackLog = "-journal"
	// logIndex is made anew from the log by whoever opens the database first.
	logIndex = "-shm"
)

// writeAheadLogs are SQLite's and DuckDB's. They hold rows that the file does not have yet.
var writeAheadLogs = []string{"-wal", ".wal"}

var logSuffixes = append([]string{rollbackLog, logIndex}, writeAheadLogs...)

// databaseOf returns the database that a path is a part of, if it is of any.
func databaseOf(path string) (database string, isLog bool) {
	for _, suffix := range logSuffixes {
		if database, ok := strings.CutSuffix(path, suffix); ok && database != "" && !strings.HasSuffix(database, "/") {
			return database, true
		}
	}
	return path, false
}

// partsOf returns a database's path, and then those that its logs would have.
func partsOf(database string) []string {
	parts := []string{database}
	for _, suffix := range logSuffixes {
		parts = append(parts, database+suffix)
	}
	return parts
}

// isPaged is true of every database, and spares reading nearly all other files.
func isPaged(stat *disk.Stat) bool { return stat.IsRegular() && stat.Size > 0 && stat.Size%512 == 0 }

// signatures are at fixed offsets in a database or its log. A name is no proof: notes-journal may be a diary.
var signatures = []struct {
	offset int
	text   string
}{
	{0, "SQLite format 3\x00"},
	{0, "\x37\x7f\x06\x82"}, {0, "\x37\x7f\x06\x83"}, // its write-ahead log, by byte order
	{0, "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"}, // its rollback log
	{8, "DUCK"},
}

func hasSignature(j journal.Journal, source locate.Source) bool {
	content, err := source.Open(j)
	if err != nil {
		return false
	}
	defer content.Close()
	start := make([]byte, 16)
	if content.Fill(start, 0) != nil {
		return false
	}
	for _, signature := range signatures {
		if bytes.HasPrefix(start[signature.offset:], []byte(signature.text)) {
			return true
		}
	}
	return false
}

// isDatabase reports whether the file at a path now is one. An encrypted one shows only by its log.
func isDatabase(j journal.Journal, path string) bool {
	return hasSignature(j, locate.Source{Path: path}) || hasSignature(j, locate.Source{Path: path + writeAheadLogs[0]})
}

// wasOfDatabase reports whether the earlier file at a path was a database or one of its logs.
func wasOfDatabase(j journal.Journal, path string, file *rewind.File) bool {
	database, isLog := databaseOf(path)
	if file.Source == nil || !file.Was.IsRegular() || !isLog && !isPaged(&file.Was.Stat) {
		return false
	}
	source, problem := locate.Earlier(j, file)
	if problem == "" && file.Was.Size > 0 && hasSignature(j, source) {
		return true
	}
	if isLog {
		return isDatabase(j, database)
	}
	indexed, _ := j.History(journal.HistoryQuery{Path: path + logIndex, Limit: 1}) // the plan reports a failure
	return len(indexed) > 0
}
