package caller

import (
	"strings"
	"time"

	"guardfs/internal/proc"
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

// Step returns the step for a change that p is about to make to path, and
// whether that step is one of guardfs's own recoveries.
func (t *Tracker) Step(p *Process, path string) (step journal.StepID, recovering bool, err error) {
	j := p.job
	var line commandKey
	var inputRead uint64
	if j.atTerminal {
		line = lineKey(j.Identity)
	} else if j.isPrompt {
		inputRead = proc.BytesRead(j.PID)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.recovery.runsIn(p) {
		return t.recovery.step, true, nil
	}
	if p.refreshesIndex && (policy.IsGitIndex(strings.TrimSuffix(path, ".lock")) || policy.IsGitSharedIndex(path)) {
		step, err = t.housekeepingStep()
		return step, false, err
	}
	now, pause := time.Now(), p.pause
	if j.atTerminal {
		j.command, pause = t.commandFor(line, p.Session), commandPause
	}
	c := t.commandOf(j, path)
	if c.call != nil {
		pause, inputRead = commandPause, 0
	}
	// A shell that has read input since is at its next command.
	if c.step == 0 || now.Sub(c.last) > pause || inputRead != c.inputRead {
		c.jobs, c.more, c.noted = []*job{j}, false, nil
		if c.step, err = t.startStep(c); err != nil {
			return 0, false, err
		}
		t.endHostBurst(c)
	} else if c.involve(j) {
		t.retitle(c)
	}
	c.seen, c.last, c.inputRead, c.lastPath = now, now, inputRead, path
	return c.step, false, nil
}

// commandOf returns the command for which a job changes path. The caller holds mu.
func (t *Tracker) commandOf(j *job, path string) *command {
	if announced := t.callOfEdit(j, path); announced != nil {
		return announced.command
	}
	return j.command
}

// housekeepingStep is called with mu held. The step must end some time, to expire.
func (t *Tracker) housekeepingStep() (_ journal.StepID, err error) {
	c, now := t.housekeeping, time.Now()
	if c.step == 0 || now.Sub(c.last) > time.Hour || now.Sub(c.seen) > commandPause {
		c.seen = now
		c.step, err = t.store.StartStep(journal.KindHousekeeping, t.mount.ID, "(git's index refresh, and sandboxes' placeholders)")
	}
	c.last = now
	return c.step, err
}

func (t *Tracker) startStep(c *command) (journal.StepID, error) {
	if c.call == nil {
		return t.store.StartStep(journal.KindCommand, c.session.ID, c.title())
	}
	announced := c.call.Call
	if announced.Session == "" || c.session != t.mount {
		announced.Session = c.session.ID
	}
	step, err := t.store.StartCall(announced)
	if err == nil {
		c.call.steps = append(c.call.steps, step)
	}
	return step, err
}

// endHostBurst puts what the host itself does next after this command. The caller holds mu.
func (t *Tracker) endHostBurst(c *command) {
	if host := t.jobs[c.host]; host != nil && host.command != c {
		host.command.step = 0
	}
}

// Waited notes that the mount has kept p waiting until now, as for a large copy. That is no pause of its own.
func (t *Tracker) Waited(p *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.job.command.last = time.Now()
}

// Looked notes that p is a guardfs command. A program that pauses its own edits to run one has finished a burst.
func (t *Tracker) Looked(p *Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endHostBurst(p.job.command)
}

// A Note is a record that a step needs only once.
type Note struct {
	Op   journal.Op
	Path string
}

// Once calls write unless it has succeeded for this note in p's step.
func (t *Tracker) Once(p *Process, step journal.StepID, note Note, write func() error) error {
	t.mu.Lock()
	c := t.commandOf(p.job, note.Path)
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
	t.endSteps(func(*command) bool { return true })
}

// endSteps goes by the jobs too, since a running job may outlast its command's key.
func (t *Tracker) endSteps(which func(*command) bool) {
	end := func(c *command) {
		if which(c) {
			c.step = 0
		}
	}
	end(t.housekeeping)
	for _, c := range t.commands {
		end(c)
	}
	for _, j := range t.jobs {
		end(j.command)
	}
	for _, c := range t.calls {
		end(c.command)
	}
}
