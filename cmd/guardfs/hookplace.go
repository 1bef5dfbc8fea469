package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/intercept/agent"
	"guardfs/intercept/install"
	"guardfs/internal/mounts"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// enforcerFor places a hook in the workspace of its agent. The folder in which one call runs has no say in that.
func enforcerFor(c *cli.Context, payload *agent.Payload) (*enforcer, error) {
	in := &invocation{Context: c, dir: workspace.RealPath(payload.Standing)}
	if own, err := workspace.WorkingDir(); err == nil {
		in.beneath = mounts.OverWorkingDir(own)
	}
	in.workspace = workspace.FindAny(in.dir)
	project := in.workspace
	if payload.Project != "" && payload.Project != payload.Standing {
		if project = workspace.FindAny(workspace.RealPath(in.absolute(payload.Project))); project != in.workspace && !in.hasLeft(project) {
			in.workspace = project
		}
	}
	in.returnToTask()
	e := &enforcer{
		invocation: in, request: payload.Request, greets: true, canAsk: payload.CanAsk(), onlyAsks: payload.Review,
		call: rulings.Call{
			Agent: payload.Agent, Conversation: payload.Conversation, Subagent: payload.Subagent, ID: payload.CallID,
			Command: payload.Command, Instant: payload.Instant,
		},
		settles: in.workspace == project && (workspace.IsMarked(project) || isInstalledIn(project, payload.Agent)),
	}
	if e.request.Dir = workspace.RealPath(payload.Dir); len(payload.Edits) > 0 {
		e.call.Command = e.editLabel(payload.Tool)
	}
	if payload.Tidies != "" && e.workspace != "" {
		if path, inside := e.inWorkspace(workspace.RealPath(payload.Tidies)); inside {
			e.alsoEdits = []string{path}
		}
	}
	return e, os.Chdir("/")
}

// hasLeft reports whether an agent's cd has taken it to another workspace: one that plainly is
// one, from a project that has no mount and no task policy to hold it.
func (in *invocation) hasLeft(project string) bool {
	if !workspace.IsMarked(in.workspace) || mounts.Above(project) != "" {
		return false
	}
	if workspace.IsMarked(project) && strings.HasPrefix(in.dir, project+"/") && mounts.Above(in.dir) == "" {
		return false
	}
	own, err := policy.Load(project)
	return err == nil && own.Task == nil
}

func isInstalledIn(workspace, name string) bool {
	return workspace != "" && slices.ContainsFunc(install.Registered(name, workspace, os.Getenv), func(file string) bool {
		return strings.HasPrefix(file, workspace+"/")
	})
}
