package caller

import (
	"guardfs/internal/agents"
	"guardfs/journal"
)

// An agent's sandbox needs a file or a folder at each path that it mounts over. It makes the
// missing ones, empty, around every command. They are housekeeping: in no log, and under no protection.

// maxPlaceholders bounds those that are remembered. A sandbox has a few dozen.
const maxPlaceholders = 4096

// MakesPlaceholder reports whether what p is making at path is one, and remembers it if so.
func (t *Tracker) MakesPlaceholder(p *Process, path string, isDir bool) bool {
	if p.program != "bwrap" && !agents.Named(p.program).MakesPlaceholder(path, isDir) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.placeholders) >= maxPlaceholders {
		clear(t.placeholders)
	}
	t.placeholders[path] = true
	return true
}

// ClearsPlaceholder reports whether p is a sandbox or an agent, and path a placeholder. It then forgets it.
func (t *Tracker) ClearsPlaceholder(p *Process, path string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.placeholders[path]
	delete(t.placeholders, path)
	return known && (p.job.isAgent || p.program == "bwrap" || agents.MayBeSandbox(p.program))
}

// Housekeeping returns the step for a change to a placeholder.
func (t *Tracker) Housekeeping() (journal.StepID, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.housekeepingStep()
}
