package agenttest

import (
	"path/filepath"
	"slices"
	"testing"
)

const (
	behindMount    = "is behind the guardfs mount"
	notBehindMount = "is not behind"
)

func TestBehindTheMount(t *testing.T) {
	r := newRig(t)
	r.addRules()
	for _, name := range []string{"restored.txt", "undone.txt", "named.txt", "results.csv", "notes.txt"} {
		r.write(name, "old\n")
	}
	r.write("tidy.sh", "rm -f ./*.csv\n")
	r.write("broken.sh", "rm -f ./*.csv\nexit 1\n")
	r.run("guardfs", "install", r.agent)

	c := r.start(guarded, r.client.approving)
	c.scenario("session start", func() {
		c.wantText(c.opening, behindMount)
		c.wantNoText(c.opening, notBehindMount)
	})
	if c.client.sandboxed {
		c.scenario("the sandbox is on", c.sandboxIsOn)
	}
	c.refusalScenarios()
	c.scenario("a command is labelled", c.commandIsLabelled)
	c.scenario("an edit is labelled and undone", c.editIsLabelledAndUndone)
	c.scenario("ordinary commands add nothing", func() {
		c.wantNoText(c.shell("echo more >> made.txt"), "guardfs")
		told := c.shell("rm named.txt")
		c.wantNoFile("named.txt", told)
		c.wantNoText(told, "guardfs")
	})
	c.scenario("hidden damage is told", func() { c.hiddenDamageIsTold("sh tidy.sh") })
	// Claude Code reports a failure through another event.
	c.scenario("also when the command fails", func() { c.hiddenDamageIsTold("sh broken.sh") })
	c.scenario("the agent restores", c.agentRestores)
	c.scenario("the agent undoes", c.agentUndoes)
	c.scenario("the agent removes", c.agentRemoves)
	c.finish()

	if c.client.sandboxed {
		c.scenario("no step has placeholders", func() {
			c.wantOnlyChanged("restored.txt", "undone.txt", "named.txt", "results.csv", "notes.txt",
				"made.txt", "made too.txt", "blocked-person")
		})
	}
}

func (c *conversation) sandboxIsOn() {
	outside := filepath.Join(c.home, "outside")
	told := c.shell("touch " + outside)
	c.wantNoFile(outside, told)
	c.wantText(told, "Read-only file system")
}

func (c *conversation) commandIsLabelled() {
	// A shell that is left to itself shows only the last command, and without these quotes.
	const typed = `echo "it's"  > made.txt && touch 'made too.txt'`
	c.wantFile("made.txt", "it's\n", c.shell(typed))
	labelled := c.step(typed)
	c.wantAgent(labelled)
	if c.client.session != "" {
		c.wantText(c.shell("printenv "+c.client.session), labelled.AgentSession)
	}
}

func (c *conversation) editIsLabelledAndUndone() {
	labelled := c.step(c.overwrite("notes.txt", "old\n", "new\n") + " notes.txt")
	c.wantAgent(labelled)
	c.wantFile("notes.txt", "old\n", c.shell("guardfs undo "+labelled.ID.String()))
}

func (c *conversation) hiddenDamageIsTold(command string) {
	told := c.shell(command)
	c.wantNoFile("results.csv", told)
	c.wantText(told, "results.csv")
	c.wantFile("results.csv", "old\n", c.shell(c.find(told, `(guardfs undo \d+)`)))
}

func (c *conversation) agentRestores() {
	c.wantNoFile("restored.txt", c.shell("rm restored.txt"))
	id := c.find(c.shell("guardfs log"), `(\d+) .* RESTORABLE +rm restored\.txt`)
	c.find(c.shell("guardfs show "+id), `(deleted +restored\.txt)`)
	c.wantFile("restored.txt", "old\n", c.shell("guardfs restore restored.txt"))
}

// With no number, undo must pass over what the sandbox has just made for this very command.
func (c *conversation) agentUndoes() {
	c.wantNoFile("undone.txt", c.shell("rm undone.txt"))
	c.wantFile("undone.txt", "old\n", c.shell("guardfs undo"))
	c.find(c.shell("guardfs log"), `(RESTORED +rm undone\.txt)`)
}

// Each command must see what the one before it recorded, with no hook in between.
func (c *conversation) agentRemoves() {
	c.find(c.shell("guardfs rm undone.txt && guardfs diff"), `(-old)`)
	c.wantFile("undone.txt", "old\n", c.shell("guardfs restore undone.txt && guardfs rm undone.txt && guardfs undo"))
	c.wantNoFile(".guardfs/annex", "")
	c.run("guardfs", "fsck")
}

func (r *rig) wantAgent(s step) {
	r.Helper()
	if s.Agent != r.agent || s.AgentSession == "" {
		r.Errorf("step %s has agent %q and agent_session %q, want %q and an id", s.ID, s.Agent, s.AgentSession, r.agent)
	}
}

// wantOnlyChanged checks that each step in the log changed some of these paths, and no other.
func (r *rig) wantOnlyChanged(paths ...string) {
	r.Helper()
	steps := report[step](r, "log")
	if len(steps) == 0 {
		r.Error("the log is empty")
	}
	for _, each := range steps {
		changes := report[step](r, "show", each.ID.String())[0].Changes
		var others []string
		for _, change := range changes {
			if !slices.Contains(paths, change.Path) {
				others = append(others, change.Path)
			}
		}
		if len(changes) == 0 || len(others) > 0 {
			r.Errorf("step %s, %.60q, has %d changes, with the client's own %q", each.ID, each.Command, len(changes), others)
		}
	}
}
