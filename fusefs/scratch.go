//go:build linux

package fusefs

import (
	"time"

	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/internal/proc"
	"guardfs/journal"
)

// scratchAge is how long a file stays its creator's to throw away.
const scratchAge = 2 * time.Second

// backdated reports whether a file that may be scratch has been given an earlier time than it can have
// by itself. A move from another file system does that, and then this may be the only copy.
func backdated(stat *disk.Stat) bool {
	if stat == nil || !stat.IsRegular() {
		return false
	}
	if stat.Btime != (disk.Time{}) {
		return stat.Mtime.Time().Before(stat.Btime.Time())
	}
	return time.Since(stat.Mtime.Time()) > scratchAge
}

// A birth says who made a file, for as long as nobody else has had a hand in it.
type birth struct {
	by   proc.Identity
	step journal.StepID
	at   time.Time
	// next is the number that the next step was to have. The start of one is a point at which the file was there.
	next journal.StepID
}

func (t *table) setBorn(n *node, who *caller.Process, step, next journal.StepID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.born = birth{by: who.Identity, step: step, next: next, at: time.Now()}
}

// disown ends the scratch life of a node.
func (t *table) disown(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.born = birth{}
}

// touchedBy reports whether n is still scratch now that this process is changing it.
func (t *table) touchedBy(n *node, who *caller.Process, step, next journal.StepID) (scratch bool) {
	if n == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if who.PID == 0 || n.born.by != who.Identity || n.born.step != step || n.born.next != next || time.Since(n.born.at) >= scratchAge {
		n.born = birth{}
	}
	return n.born.step != 0
}
