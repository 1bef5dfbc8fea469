package enforce

import (
	"os"
	"slices"
	"strings"

	protocol "guardfs/intercept/agent"
	"guardfs/intercept/install"
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
)

// agentCall places a hook in the workspace of its agent. The folder in which one call runs has no say in that.
func (e Enforcer) agentCall(payload *protocol.Payload) *call {
	e.Dir = workspace.RealPath(payload.Standing)
	e.Workspace = workspace.FindAny(e.Dir)
	project := e.Workspace
	if payload.Project != "" && payload.Project != payload.Standing {
		if project = workspace.FindAny(workspace.RealPath(disk.Absolute(e.Dir, payload.Project))); project != e.Workspace && !e.hasLeft(project) {
			e.Workspace = project
		}
	}
	e.returnToTask()
	own := e.Workspace == project && (workspace.IsMarked(project) || isInstalledIn(project, payload.Agent))
	c := &call{
		records: records{Enforcer: e, mayCreateStore: own, question: payload.Review},
		caller:  agent, canAsk: payload.CanAsk(), request: payload.Request,
		id: rulings.Call{
			Agent: payload.Agent, Conversation: payload.Conversation, Subagent: payload.Subagent, ID: payload.CallID,
			Command: payload.Command, Instant: payload.Instant,
		},
	}
	if c.request.Dir = workspace.RealPath(payload.Dir); len(payload.Edits) > 0 {
		c.id.Command = c.editLabel(payload.Tool)
	}
	if payload.Tidies != "" {
		if path, inside := e.inWorkspace(workspace.RealPath(payload.Tidies)); inside {
			c.alsoEdits = []string{path}
		}
	}
	return c
}

// hasLeft reports whether an agent's cd has taken it to another workspace: one that plainly is
// one, from a project that has no mount and no task policy to hold it.
func (e Enforcer) hasLeft(project string) bool {
	if !workspace.IsMarked(e.Workspace) || mounts.Above(project) != "" {
		return false
	}
	if workspace.IsMarked(project) && strings.HasPrefix(e.Dir, project+"/") && mounts.Above(e.Dir) == "" {
		return false
	}
	own, err := workspace.State{Path: project}.FilePolicy()
	return err == nil && own.Task == nil
}

func isInstalledIn(project, name string) bool {
	return project != "" && slices.ContainsFunc(install.Registered(name, project, os.Getenv), func(file string) bool {
		return strings.HasPrefix(file, project+"/")
	})
}

// editLabel names the step of an edit tool.
func (c *call) editLabel(tool string) string {
	const most = 8
	words := []string{tool}
	for _, edit := range c.request.Edits[:min(len(c.request.Edits), most)] {
		path := workspace.RealPath(disk.Absolute(c.request.Dir, edit.Path))
		if relative, inside := c.inWorkspace(path); inside {
			path = relative
		}
		words = append(words, text.Quote(path))
	}
	if len(c.request.Edits) > most {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}

// inWorkspace returns an absolute path as one from the workspace root. Where there is no workspace, all is outside.
func (e Enforcer) inWorkspace(path string) (string, bool) {
	relative, inside := workspace.Relative(e.Workspace, path)
	return relative, inside && e.Workspace != ""
}
