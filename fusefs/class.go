//go:build linux

package fusefs

import (
	"time"

	"guardfs/internal/caller"
	"guardfs/internal/proc"
	"guardfs/policy"
)

// verdictLife is how long an unused verdict on a folder holds.
const verdictLife = 2 * time.Second

// A folderClass is one process's verdict on a folder. It outlives the evidence,
// which the same `rm -rf` may take first, but no other process inherits it.
type folderClass struct {
	kind policy.Folder
	path string
	by   proc.Identity
	used time.Time
}

func (fs *FS) zoneOf(who *caller.Process, levels []level) (z policy.Zone, err error) {
	var kind policy.Folder
	for _, l := range levels[min(1, len(levels)):] {
		// A repository in a listed tree must still be kept once its .git has gone.
		if kind = fs.classify(who, l, kind); kind == policy.Repository && z.Listed && !fs.Store.Pinned(l.path) {
			if err := fs.Store.Pin(l.path); err != nil {
				return z, err
			}
		}
		z = z.Enter(l.path, kind)
	}
	return z, nil
}

func (fs *FS) classify(who *caller.Process, l level, above policy.Folder) policy.Folder {
	t, now := fs.nodes, time.Now()
	t.mu.Lock()
	if l.dir.born.by != who.Identity {
		l.dir.born = birth{} // it is about to hold another process's work
	}
	class := l.dir.folder
	known := class.by == who.Identity && class.path == l.path && now.Sub(class.used) < verdictLife
	if known {
		l.dir.folder.used = now
	}
	t.mu.Unlock()
	if known {
		return class.kind
	}
	kind := fs.trees.Judge(who.Session.Policy, above, l.path)
	t.mu.Lock()
	defer t.mu.Unlock()
	l.dir.folder = folderClass{kind: kind, path: l.path, by: who.Identity, used: now}
	return kind
}

func (t *table) noteEvidence(dir *node, name string) {
	if policy.IsEvidence(name) {
		t.mu.Lock()
		defer t.mu.Unlock()
		dir.folder = folderClass{}
	}
}
