//go:build linux

package guard

import (
	"time"

	"guardfs/fusefs/internal/caller"
	"guardfs/fusefs/internal/proc"
	"guardfs/journal"
	"guardfs/policy"
)

const (
	// scratchAge is how long a file stays its creator's to throw away.
	scratchAge = 2 * time.Second
	// verdictLife is how long an unused verdict on a folder holds.
	verdictLife = 2 * time.Second
)

// A folderClass is one process's verdict on a folder. It outlives the evidence,
// which the same `rm -rf` may take first, but no other process inherits it.
type folderClass struct {
	kind   policy.Folder
	path   string
	by     proc.Identity
	used   time.Time
	pinned pinState // of its path
}

// A zone is what the folders above a path make of it.
type zone struct {
	tree string // the regenerable tree that it lies in, if any
	// cacheLike means that it lies in a tree that is regenerable or may become so.
	cacheLike bool
}

// evidence are the names whose arrival changes the verdict on their folder.
var evidence = map[string]bool{".git": true, ".gitignore": true, "CACHEDIR.TAG": true, "pyvenv.cfg": true}

func (fs *FS) zoneOf(who *caller.Process, levels []level) (z zone) {
	var above policy.Folder
	for _, l := range levels[min(1, len(levels)):] {
		switch above = fs.classify(who, l, above); above {
		case policy.Cache:
			if z.cacheLike = true; z.tree == "" {
				z.tree = l.path
			}
		case policy.Candidate:
			z.cacheLike = true
		case policy.Repository:
			// It must still be kept once its .git has gone.
			if z.tree != "" && !fs.isPinned(l.dir) && fs.Store.Pin(l.dir.key.id) == nil {
				fs.nodes.setPinned(l.dir, isPinned)
			}
			z.tree = ""
		case policy.Ordinary, policy.Environment:
		}
		if z.cacheLike && (fs.isPinned(l.dir) || fs.isPinnedFolder(l)) {
			return zone{cacheLike: true}
		}
	}
	return z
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
	kind := fs.trees.Inspect(who.Session.Policy, l.path)
	if above == policy.Environment && kind == policy.Ordinary {
		kind = fs.trees.ToolFolder(who.Session.Policy, l.path)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	l.dir.folder = folderClass{kind: kind, path: l.path, by: who.Identity, used: now}
	return kind
}

func (t *table) noteEvidence(dir *node, name string) {
	if evidence[name] {
		t.mu.Lock()
		defer t.mu.Unlock()
		dir.folder = folderClass{}
	}
}

// pinState caches journal.Store.Pinned.
type pinState uint8

const (
	pinUnknown pinState = iota
	isPinned
	notPinned
)

func (fs *FS) isPinned(n *node) bool {
	fs.nodes.mu.Lock()
	state := n.pinned
	fs.nodes.mu.Unlock()
	if state == pinUnknown {
		state = pinStateOf(fs.Store.Pinned(n.key.id))
		fs.nodes.setPinned(n, state)
	}
	return state == isPinned
}

// isPinnedFolder asks the store once for each verdict.
func (fs *FS) isPinnedFolder(l level) bool {
	fs.nodes.mu.Lock()
	state := l.dir.folder.pinned
	fs.nodes.mu.Unlock()
	if state == pinUnknown {
		state = pinStateOf(fs.Store.PinnedPath(l.path))
		fs.nodes.mu.Lock()
		defer fs.nodes.mu.Unlock()
		l.dir.folder.pinned = state
	}
	return state == isPinned
}

func pinStateOf(pinned bool) pinState {
	if pinned {
		return isPinned
	}
	return notPinned
}

func (t *table) setPinned(n *node, state pinState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n != nil && n.pinned != isPinned {
		n.pinned = state
	}
}

// A birth says who made a file, for as long as nobody else has had a hand in it.
type birth struct {
	by   proc.Identity
	step journal.StepID
	at   time.Time
}

func (t *table) setBorn(n *node, who *caller.Process, step journal.StepID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.born = birth{by: who.Identity, step: step, at: time.Now()}
}

// disown ends the scratch life of a node.
func (t *table) disown(n *node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.born = birth{}
}

// touchedBy reports whether n is still scratch now that this process is changing it.
func (t *table) touchedBy(n *node, who *caller.Process, step journal.StepID) (scratch bool) {
	if n == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if who.PID == 0 || n.born.by != who.Identity || n.born.step != step || time.Since(n.born.at) >= scratchAge {
		n.born = birth{}
	}
	return n.born.step != 0
}
