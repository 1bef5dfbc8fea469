package agenttest

import (
	"path/filepath"
	"testing"
)

// The clients report a failed edit in different ways, and some not at all.
func TestAFailedEditTakesNothingOfThePersons(t *testing.T) {
	r := newRig(t)
	other := filepath.Join(r.home, "other")
	for _, name := range []string{"data.txt", "notes.txt", "skilled.txt", other + "/data.txt"} {
		r.write(name, "old\n")
	}
	r.write(".claude/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\n!`rm skilled.txt`\n")
	r.run("guardfs", "install", r.agent, "--user")

	c := r.start(nil, r.client.approving)
	switch r.agent {
	case "claude":
		c.scenario("a skill's command is kept first", func() {
			c.wantNoFile("skilled.txt", c.use(call{"Skill", object{"skill": "tidy"}}))
			c.wantFile("skilled.txt", "old\n", c.run("guardfs", "undo"))
		})
		c.scenario("a worktree is kept first", c.worktreeComesBack)
	case "codex":
		c.scenario("workdir is not the workspace", func() {
			told := c.use(call{"exec_command", object{"cmd": "rm data.txt", "workdir": other}})
			c.wantText(told, "BLOCK_OUT_OF_WORKSPACE")
			c.wantNoFile(other+"/.guardfs", told)
		})
	}
	c.wantNoFile("data.txt", c.shell("rm data.txt"))
	c.wantFile("notes.txt", "old\n", c.use(failingEdits[r.agent](r.path("notes.txt"))))
	c.finish()

	r.write("notes.txt", "the person's\n")
	told := r.run("guardfs", "undo")
	r.wantFile("notes.txt", "the person's\n", told)
	r.wantFile("data.txt", "old\n", told)
}

// Claude Code leaves a part of the removal to git and does the rest itself, which must still be one step.
func TestAWorktreeBehindTheMount(t *testing.T) {
	r := newRig(t)
	if r.agent != "claude" {
		t.Fatal("this client makes no worktrees, so scripts/test-agents should leave the test out")
	}
	r.run("guardfs", "install", r.agent, "--user")
	c := r.start(guarded, r.client.approving)
	c.worktreeComesBack()
	c.finish()
}

// failingEdits replace a text that the file does not have. Gemini would ask the model to mend that, so it is told to create the file.
var failingEdits = map[string]func(path string) call{
	"claude": func(path string) call {
		return call{"Edit", object{"file_path": path, "old_string": "zz", "new_string": "y"}}
	},
	"codex": func(path string) call {
		return call{"apply_patch", "*** Begin Patch\n*** Update File: " + path + "\n@@\n-zz\n+y\n*** End Patch\n"}
	},
	"gemini": func(path string) call {
		return call{"replace", object{"file_path": path, "old_string": "", "new_string": "y", "instruction": "Create it"}}
	},
	"copilot": func(path string) call { return call{"edit", object{"path": path, "old_str": "zz", "new_str": "y"}} },
	"opencode": func(path string) call {
		return call{"edit", object{"filePath": path, "oldString": "zz", "newString": "y"}}
	},
}

func (c *conversation) worktreeComesBack() {
	const draft = ".claude/worktrees/w/draft.txt"
	c.run("git", "-c", "user.name=u", "-c", "user.email=u@example.com", "commit", "--allow-empty", "-qm", "first")
	c.use(call{"ToolSearch", object{"query": "select:EnterWorktree,ExitWorktree"}})
	c.use(call{"EnterWorktree", object{"name": "w"}})
	c.write(draft, "draft\n")
	c.wantNoFile(draft, c.use(call{"ExitWorktree", object{"action": "remove", "discard_changes": true}}))
	c.wantFile(draft, "draft\n", c.run("guardfs", "undo"))
	c.wantText(c.run("git", "-C", filepath.Dir(draft), "status", "--short", "--branch"), "## worktree-w", "?? draft.txt")
}
