package caller

import (
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/fusefs/internal/proc"
	"guardfs/journal"
	"guardfs/policy"
)

// How long a command may make no change of its own before its next one starts a new step.
const (
	burstPause = 1500 * time.Millisecond // a program that stays and edits by itself
	typedPause = time.Minute             // an unknown program that was typed at a prompt
	// commandPause is below the retention floor, so that no step grows once it could expire.
	commandPause = 12 * time.Hour
)

type commandKey struct {
	root      proc.Identity
	job       int // a process group of the shell in root
	anonymous string
}

// A command is what a step is made for. Its step opens at its first change.
type command struct {
	session    *Session
	root, host proc.Identity
	label      string // if known from outside; else it is made of the parts
	parts      map[proc.Identity]*part
	pause      time.Duration
	seen       time.Time

	step  journal.StepID
	last  time.Time
	noted map[Note]bool

	// Of an interactive shell that changes files itself:
	isPrompt  bool
	inputRead uint64
	lastPath  string
}

func (c *command) running() bool {
	return c.root.Alive() || c.root.PID != 0 && unix.Kill(-c.root.PID, 0) == nil
}

func sortedByPID(parts map[proc.Identity]*part) []proc.Identity {
	return slices.SortedFunc(maps.Keys(parts), func(a, b proc.Identity) int { return a.PID - b.PID })
}

// Step returns the step for a change that p is about to make to path, and
// whether that step is one of guardfs's own recoveries.
func (t *Tracker) Step(p *Process, path string) (step journal.StepID, recovering bool, err error) {
	c := p.command
	var inputRead uint64
	if c.isPrompt {
		inputRead = proc.BytesRead(p.PID)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.recovery.step != 0 && t.recovery.by == p.Identity {
		return t.recovery.step, true, nil
	}
	now, kind, pause := time.Now(), journal.KindCommand, commandPause
	if p.isRoot {
		pause = c.pause
	}
	if p.refreshesIndex && policy.IsGitIndex(strings.TrimSuffix(path, ".lock")) {
		c, kind = &t.housekeeping, journal.KindHousekeeping
		if pause = time.Hour; now.Sub(c.seen) > commandPause {
			c.step, c.seen = 0, now // it must end some time, to expire
		}
	}
	// A shell that has read input since is at its next command.
	if c.step == 0 || now.Sub(c.last) > pause || inputRead != c.inputRead {
		if c.step, err = t.store.StartStep(kind, c.session.ID, c.title()); err != nil {
			return 0, false, err
		}
		c.noted = nil
		// What the host itself does next comes after this command.
		if host := t.commands[commandKey{root: c.host}]; host != nil && host != c {
			host.step = 0
		}
	}
	c.last, c.inputRead, c.lastPath = now, inputRead, path
	return c.step, false, nil
}

// A Note is a record that a step needs only once.
type Note struct {
	Op   journal.Op
	Path string
}

// Once calls write unless it has succeeded for this note in p's step.
func (t *Tracker) Once(p *Process, step journal.StepID, note Note, write func() error) error {
	c := p.command
	t.mu.Lock()
	done := c.step == step && c.noted[note]
	t.mu.Unlock()
	if done {
		return nil
	}
	if err := write(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.step == step {
		if c.noted == nil {
			c.noted = map[Note]bool{}
		}
		c.noted[note] = true
	}
	return nil
}

// EndSteps makes every command's next change start a new step.
func (t *Tracker) EndSteps() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.housekeeping.step = 0
	for _, c := range t.commands {
		c.step = 0
	}
}

// recovery is the one restore or undo that may run.
type recovery struct {
	by   proc.Identity
	step journal.StepID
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
	for _, c := range t.commands {
		if c == p.command || c.root == p.command.host || slices.Contains(reverses, c.step) {
			c.step = 0
		}
	}
}
