package caller

import (
	"os"
	"strings"
	"time"

	"guardfs/fusefs/internal/proc"
)

// An unknown program that was typed at a prompt counts as an agent once it has run this long.
const longLived = 10 * time.Second

// A lineage is a caller and its ancestors, up to the one that hands out commands.
type lineage struct {
	members  []*member // the caller first
	hostRole role      // of the last member
	session  *Session
	// runner means that the last member is the session's `guardfs run`.
	runner bool
}

func (t *Tracker) climb(pid int) lineage {
	l := lineage{session: t.mount}
	found := false
	for _, stat := range proc.Ancestors(pid) {
		t.mu.Lock()
		session := t.sessions[stat.Identity]
		t.mu.Unlock()
		if !found {
			m := &member{Stat: stat}
			l.members = append(l.members, m)
			l.runner, l.hostRole = session != nil, m.role()
			if t.predatesMount(stat) && l.hostRole == script {
				l.hostRole = prompt // the script that made the mount runs one command after another
			}
			found = l.runner || l.hostRole >= prompt || t.predatesMount(stat)
		}
		if session != nil {
			l.session = session
			break
		}
	}
	return l
}

// root returns the index of the member that is the command, and how long a
// pause in its own changes ends a step.
func (l *lineage) root() (index int, pause time.Duration) {
	index = len(l.members) - 2
	if index < 0 {
		return 0, burstPause
	}
	root := l.members[index]
	if root.role() != unknown || l.hostRole == agent {
		return index, commandPause
	}
	// It may be an agent or an editor that we do not know by name.
	typed := l.hostRole == prompt
	if index > 0 && (!typed || time.Duration(l.members[index-1].Start-root.Start)*proc.Tick > longLived) {
		return index - 1, commandPause
	}
	if typed {
		return index, typedPause
	}
	return index, burstPause
}

func (t *Tracker) resolve(pid int) *Process {
	l := t.climb(pid)
	if len(l.members) == 0 {
		return t.anonymous("(a process that guardfs cannot see)")
	}
	index, pause := l.root()
	self, root, top := l.members[0], l.members[index], l.members[len(l.members)-1]
	process := &Process{
		Identity: self.Identity, Session: l.session,
		isRoot: index == 0, forked: self.Forked, refreshesIndex: self.refreshesIndex(),
	}
	label := Label(root.commandLine())
	underPrompt := l.hostRole == prompt && index == len(l.members)-2
	key := commandKey{root: root.Identity}
	if underPrompt && root.Group != top.Group {
		key = commandKey{root: top.Identity, job: root.Group} // a pipeline is one job
	}
	var redirects [2]string
	var inputRead uint64
	if underPrompt {
		redirects[0], _ = os.Readlink(proc.Path(root.PID, "fd/1"))
		redirects[1], _ = os.Readlink(proc.Path(root.PID, "fd/2"))
		inputRead = proc.BytesRead(top.PID)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.commands[key]
	if c == nil || key.job != 0 && c.parts[root.Identity] == nil && time.Duration(root.Start-min(root.Start, c.root.Start))*proc.Tick > longLived {
		c = &command{session: l.session, pause: pause, root: root.Identity, host: l.members[min(index+1, len(l.members)-1)].Identity, isPrompt: root == top && l.hostRole == prompt}
		if l.runner && index == len(l.members)-2 && l.session.isMain(root.PID) {
			c.label = l.session.Command // as typed, whatever the shell has become since
		}
		if shell := t.commands[commandKey{root: top.Identity}]; underPrompt && shell != nil {
			c.takeRedirect(shell, inputRead, t.workspace, redirects)
		}
		t.commands[key] = c
	}
	c.seen = time.Now()
	process.command = c
	t.name(c, root.Stat, label)
	return process
}

// takeRedirect continues the step in which a shell opened this command's
// output file. Some shells do that themselves, before they fork.
func (c *command) takeRedirect(shell *command, inputRead uint64, workspace string, redirects [2]string) {
	opened := workspace + "/" + shell.lastPath
	if shell.step != 0 && shell.inputRead == inputRead && (redirects[0] == opened || redirects[1] == opened) {
		c.step, c.last = shell.step, shell.last
		shell.step = 0
	}
}

// A part is one process of a pipeline.
type part struct {
	label string
	// provisional means that the label is still that of the shell that forked it.
	provisional bool
}

// name notes a root's command line, and relabels the step if that tells more. The caller holds mu.
func (t *Tracker) name(c *command, root proc.Stat, label string) {
	known := c.parts[root.Identity]
	if c.label != "" || known != nil && (!known.provisional || root.Forked) {
		return
	}
	if c.parts == nil {
		c.parts = map[proc.Identity]*part{}
	}
	c.parts[root.Identity] = &part{label: label, provisional: root.Forked}
	if c.step != 0 {
		_ = t.store.Relabel(c.step, c.title()) // the step keeps its earlier label
	}
	if root.Forked {
		go t.awaitExec(c, root.Identity)
	}
}

// awaitExec catches the name of a command whose redirect was its only change.
func (t *Tracker) awaitExec(c *command, root proc.Identity) {
	for delay := 200 * time.Microsecond; delay < 200*time.Millisecond; delay += delay / 2 {
		time.Sleep(delay)
		stat, ok := proc.Read(root.PID)
		if !ok || stat.Identity != root {
			return
		}
		if !stat.Forked {
			label := Label(stat.Args())
			t.mu.Lock()
			defer t.mu.Unlock()
			if label != stat.Name || stat.State == 'Z' {
				t.name(c, stat, label)
			}
			return
		}
	}
}

func (c *command) title() string {
	if c.label != "" {
		return c.label
	}
	var labels []string
	for _, id := range sortedByPID(c.parts) {
		labels = append(labels, c.parts[id].label)
	}
	return strings.Join(labels, " | ")
}
