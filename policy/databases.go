package policy

import (
	"path/filepath"
	"strings"
)

// The endings by which a database names the files beside it.
const (
	// RollbackLog holds the pages from before a transaction, which its removal commits.
	RollbackLog = "-journal"
	// LogIndex is made anew from the log by whoever opens the database first.
	LogIndex = "-shm"
	// SQLiteLog and DuckDBLog hold rows that the file does not have yet.
	SQLiteLog = "-wal"
	DuckDBLog = ".wal"
)

// SQLiteSignature starts a database that is not encrypted.
const SQLiteSignature = "SQLite format 3\x00"

var logSuffixes = []string{RollbackLog, LogIndex, SQLiteLog, DuckDBLog}

// DatabaseOf returns the database that a path is a part of, if it is of any.
func DatabaseOf(path string) (database string, isLog bool) {
	for _, suffix := range logSuffixes {
		if database, ok := strings.CutSuffix(path, suffix); ok && database != "" && !strings.HasSuffix(database, "/") {
			return database, true
		}
	}
	return path, false
}

// DatabaseParts returns a database's path, and then those that its logs would have.
func DatabaseParts(database string) []string {
	parts := []string{database}
	for _, suffix := range logSuffixes {
		parts = append(parts, database+suffix)
	}
	return parts
}

// MayBeDatabase is true of the size of every database, and spares a look at nearly all other files.
func MayBeDatabase(size int64) bool { return size > 0 && size%512 == 0 }

// IsSwapFile knows vim's, which it updates in place as a database would, and shares with nobody.
func IsSwapFile(path string) bool {
	is, _ := filepath.Match(".sw[a-p]", filepath.Ext(path))
	return is
}
