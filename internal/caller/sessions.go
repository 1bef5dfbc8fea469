package caller

import (
	"errors"
	"slices"
	"sync/atomic"

	"guardfs/internal/proc"
	"guardfs/journal"
	"guardfs/policy"
)

// A Session is one `guardfs run`, or the mount itself.
type Session struct {
	journal.Session
	Policy *policy.Policy
	Runner proc.Identity
	// Ended is closed when the runner leaves.
	Ended chan struct{}

	main atomic.Int64 // the pid of the runner's command; its other children are orphans
}

// SetMain notes which of the runner's children is its command.
func (s *Session) SetMain(pid int) { s.main.Store(int64(pid)) }

func (s *Session) isMain(pid int) bool {
	main := s.main.Load()
	return main == 0 || main == int64(pid)
}

// Mount returns the session of the changes that no `guardfs run` covers.
func (t *Tracker) Mount() *Session { return t.mount }

// Guarded reports whether p runs below a `guardfs run`.
func (t *Tracker) Guarded(p *Process) bool { return p.Session != t.mount && p.PID != 0 }

// Protects reports whether p may not change path. A session adds to the mount's protection.
func (t *Tracker) Protects(p *Process, path string) bool {
	return t.mount.Policy.Protects(path) || p.Session != t.mount && p.Session.Policy.Protects(path)
}

// ProtectsAny reports whether any path but the store is protected from p.
func (t *Tracker) ProtectsAny(p *Process) bool {
	return len(t.mount.Policy.Protect)+len(p.Session.Policy.Protect) > 0
}

// Join starts a session for all that runner starts from now on.
func (t *Tracker) Join(runner *Process, args []string, effective *policy.Policy) (*Session, error) {
	if runner.PID == 0 || len(args) == 0 || effective == nil {
		return nil, errors.New("the daemon cannot see this process; run guardfs in the pid namespace of the mount")
	}
	record, err := t.store.StartSession(Label(args), effective)
	if err != nil {
		return nil, err
	}
	session := &Session{Session: record, Policy: effective, Runner: runner.Identity, Ended: make(chan struct{})}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leave(runner.Identity)
	t.sessions[runner.Identity] = session
	return session, nil
}

// SessionOf returns the session that runner has started, or nil.
func (t *Tracker) SessionOf(runner *Process) *Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sessions[runner.Identity]
}

// Leave ends runner's session.
func (t *Tracker) Leave(runner *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leave(runner.Identity)
}

func (t *Tracker) leave(runner proc.Identity) {
	if session := t.sessions[runner]; session != nil {
		close(session.Ended)
		delete(t.sessions, runner)
	}
}

// Sessions returns the sessions whose runner lives, oldest first.
func (t *Tracker) Sessions() (live []*Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for runner, session := range t.sessions {
		if runner.Alive() {
			live = append(live, session)
		} else {
			t.leave(runner)
		}
	}
	slices.SortFunc(live, func(a, b *Session) int { return a.Start.Time().Compare(b.Start.Time()) })
	return live
}
