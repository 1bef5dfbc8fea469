package caller

import (
	"slices"

	"guardfs/internal/proc"
	"guardfs/journal"
)

// recovery is the one restore or undo that may run.
type recovery struct {
	by   proc.Identity
	step journal.StepID
}

func (r recovery) runsIn(p *Process) bool { return r.step != 0 && r.by == p.Identity }

// MayBeRecovering reports whether p is making a recovery's changes, or cannot be seen and so might be.
func (t *Tracker) MayBeRecovering(p *Process) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return p.PID == 0 || t.recovery.runsIn(p)
}

// TryLockRecovery reports whether p now holds the right to recover.
func (t *Tracker) TryLockRecovery(p *Process) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if holder := t.recovery.by; holder.PID != 0 && holder != p.Identity && holder.Alive() {
		return false
	}
	t.recovery = recovery{by: p.Identity}
	return true
}

// StoppedRecovery returns the pid of the process that holds that right, if it stands still.
func (t *Tracker) StoppedRecovery() int {
	t.mu.Lock()
	holder := t.recovery.by
	t.mu.Unlock()
	if holder.PID == 0 {
		return 0
	}
	if stat, ok := proc.Read(holder.PID); ok && stat.Identity == holder && stat.Stopped() {
		return holder.PID
	}
	return 0
}

// UnlockRecovery gives that right up.
func (t *Tracker) UnlockRecovery(p *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.recovery.by == p.Identity {
		t.recovery = recovery{}
	}
}

// Recover makes step the step of all that p does, or with 0 ends that. The
// steps that it reverses, and the command that called it, go on in new ones.
func (t *Tracker) Recover(p *Process, step journal.StepID, reverses []journal.StepID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recovery = recovery{by: p.Identity, step: step}
	t.endSteps(func(c *command) bool { return c == p.job.command || slices.Contains(reverses, c.step) })
}
