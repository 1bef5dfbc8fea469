package enforce

import (
	"cmp"
	"context"

	"guardfs/intercept"
	"guardfs/intercept/gate"
	"guardfs/internal/mounts"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// Check rules on a script's command. Only if that is about to run does it keep what the command would destroy.
func (e Enforcer) Check(ctx context.Context, command string, aboutToRun bool) (Ruling, error) {
	if aboutToRun {
		e.returnToTask()
	}
	c := &call{
		records: records{Enforcer: e, mayCreateStore: workspace.IsMarked(e.Workspace), question: !aboutToRun}, caller: check,
		id: rulings.Call{Agent: rulings.ByCheck}, request: intercept.Request{Dir: e.Dir, Command: command},
	}
	return c.enforce(ctx, 0)
}

// classifierIn returns the one for this process's calls in a workspace as it is now. It records nothing.
func (e Enforcer) classifierIn(path string) (*intercept.Checker, *policy.Policy, error) {
	state, err := workspace.Inspect(path, e.Notify)
	env := e.describe(state)
	if err == nil {
		env.Policy, err = state.CallPolicy()
	}
	if err == nil {
		err = e.applyTask(env.Policy)
	}
	if err != nil {
		return nil, nil, err
	}
	checker, err := intercept.New(env)
	return checker, env.Policy, err
}

// A batch judges many commands, none of which is run or recorded. So nothing changes in
// between, and it looks at each workspace and runs each gate's checker only once.
type batch struct {
	enforcer   Enforcer
	workspaces map[string]string
	checkers   map[string]*intercept.Checker
	gates      map[[2]string]gate.Result
}

// check judges a command that would start in dir.
func (b *batch) check(dir, command string) (verdict intercept.Verdict, err error) {
	path, known := b.workspaces[dir]
	if !known {
		path = b.enforcer.workspaceFor(dir)
		b.workspaces[dir] = path
	}
	if b.checkers[path] == nil {
		if b.checkers[path], _, err = b.enforcer.classifierIn(path); err != nil {
			return verdict, err
		}
	}
	assessment := b.checkers[path].Assess(intercept.Request{Dir: dir, Command: command})
	if verdict = assessment.Verdict; verdict.Decision != policy.Block {
		verdict, _ = passGates(verdict, assessment.Gates(), cmp.Or(path, dir), b.runOnce)
	}
	return verdict, nil
}

func (b *batch) runOnce(g policy.Gate, dir string) gate.Result {
	key := [2]string{g.Folder, dir}
	if _, known := b.gates[key]; !known {
		b.gates[key] = gate.Run(g, dir)
	}
	return b.gates[key]
}

// workspaceFor is the workspace that dir plainly belongs to, or else the caller's.
func (e Enforcer) workspaceFor(dir string) string {
	if _, inside := e.inWorkspace(dir); inside && mounts.Above(dir) == "" && workspace.IsMarked(e.Workspace) {
		return e.Workspace
	}
	if own := workspace.FindAny(dir); workspace.IsMarked(own) {
		return own
	}
	return e.Workspace
}

func (e Enforcer) typedLine(pid, line string) *call {
	return &call{
		records: records{Enforcer: e}, caller: shell,
		id: rulings.Call{Agent: rulings.ByShell, ID: pid}, request: intercept.Request{Dir: e.Dir, Command: line},
	}
}

// BeforeLine rules on a line that was typed in the shell with this pid. If the ruling is
// an `ask` and the person says yes, the shell calls again with its ID as approved.
func (e Enforcer) BeforeLine(ctx context.Context, pid, line string, approved uint64) (Ruling, error) {
	c := e.typedLine(pid, line)
	c.id.Ruling = approved
	return c.enforce(ctx, approved)
}

// AfterLine ends the step of the shell's line. Whatever is wrong, the next line's check says so.
func (e Enforcer) AfterLine(pid string) {
	if notice, _ := e.remount(); notice != "" {
		e.Notify(notice)
	}
	_, _ = e.typedLine(pid, "").conclude(context.Background(), true)
}
