//go:build linux

package fusefs

import (
	"encoding/binary"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/runs"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
	"guardfs/policy"
)

// A database syncs and pauses in the middle of a transaction, and its state is spread over several files.
// So its log says where a state is finished: the log's run ends there, and the database's own at its next write.

// A database is what the node of a database's own file shares with those of its logs.
type database struct {
	// engine is the pid of the last process that was seen to have the file open along with a log.
	engine atomic.Int32
	// due means that a state was kept of which the file, as it is, is a part.
	due atomic.Bool
}

// A databaseLog is a file that a database's engine keeps beside it. The zero value is any other file.
type databaseLog struct {
	of     *node
	suffix string
}

// logAt says whether the caller changes a name as the engine of a database. cp, or an editor, does not have both open.
func (r request) logAt(s site) databaseLog {
	name, isLog := policy.DatabaseOf(s.Name)
	if !isLog || s.dir == nil {
		return databaseLog{}
	}
	owner := r.nodes.child(s.dir, name)
	if owner == nil || !r.isEngineOf(owner) && !r.becomesEngine(owner, name) {
		return databaseLog{}
	}
	return databaseLog{owner, s.Name[len(name):]}
}

// drainsLog reports whether the caller changes a file as the engine of a database that has a write-ahead log.
func (r request) drainsLog(n *node, s site, size int64) bool {
	log := s.Name + policy.SQLiteLog
	return s.dir != nil && policy.MayBeDatabase(size) && r.nodes.child(s.dir, log) != nil && r.becomesEngine(n, log)
}

func (r request) isEngineOf(n *node) bool {
	return r.who.PID != 0 && int(n.database.engine.Load()) == r.who.PID
}

// becomesEngine takes the caller for n's engine if it has a file of this name open. In a sandbox, its folder may have another.
func (r request) becomesEngine(n *node, name string) bool {
	for _, path := range proc.OpenFiles(r.who.PID) {
		if _, base := disk.Split(path); base == name && strings.HasPrefix(path, "/") {
			n.database.engine.Store(int32(r.who.PID))
			return true
		}
	}
	return false
}

// beginsTransaction reports whether an edit of the log, which is open as fd, is a transaction's first.
// See https://sqlite.org/fileformat2.html, on the rollback journal and the write-ahead log.
func (l databaseLog) beginsTransaction(fd int, e runs.Edit) bool {
	switch l.suffix {
	case policy.RollbackLog:
		const leastSector = 512 // its header is padded to one. A commit rewrites only a few bytes there.
		return e.From == 0 && e.To >= leastSector
	case policy.SQLiteLog:
		return e.From == 0 && e.Size > 0 || !e.Truncates && followsCommit(fd, e.From)
	}
	return false
}

// followsCommit reports whether a frame of a write-ahead log ends at offset, and is the last of its transaction.
func followsCommit(fd int, offset int64) bool {
	const logHeader, frameHeader, pageSizeAt, pagesAfterCommitAt = 32, 24, 8, 4
	number := func(at int64) int64 {
		var bytes [4]byte
		_, _ = unix.Pread(fd, bytes[:], at) // what cannot be read is zero, and no commit
		return int64(binary.BigEndian.Uint32(bytes[:]))
	}
	frame := frameHeader + number(pageSizeAt)
	return offset > logHeader && (offset-logHeader)%frame == 0 && number(offset-frame+pagesAfterCommitAt) != 0
}
