package enforce

import (
	"fmt"
	"os"

	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// taskVariable holds the workspace of a session that has a task policy, for its processes that leave that folder.
const taskVariable = "GUARDFS_TASK_WORKSPACE"

// applyTask puts the task policy that the caller names in place. That is enough for one who only asks a question.
func (e Enforcer) applyTask(effective *policy.Policy) (err error) {
	if e.Task == nil {
		return nil
	}
	if effective.Task, err = policy.LoadTask(*e.Task, e.Dir, e.Workspace); err != nil {
		return fmt.Errorf("--task: %w", err)
	}
	return nil
}

// StartTask chooses the task policy of a session that is about to start, and passes it down in the environment.
func (e Enforcer) StartTask(effective *policy.Policy) error {
	err := e.applyTask(effective)
	if err == nil {
		err = e.keepSessionTask(effective)
	}
	if err != nil || effective.Task == nil {
		return err
	}
	return os.Setenv(taskVariable, e.Workspace)
}

// keepSessionTask holds a caller that acts to the task policy of the `guardfs run` that it is under, or the job could choose its own.
func (e Enforcer) keepSessionTask(effective *policy.Policy) error {
	for _, path := range []string{os.Getenv(taskVariable), e.Workspace} {
		if path == "" {
			continue
		}
		switch state, err := workspace.Inspect(path, e.Notify); {
		case err != nil:
			return err
		case !state.InSession() || state.Mount.Policy.Task == nil:
		case path != e.Workspace:
			return fmt.Errorf("this session's task policy holds it inside %s; run the command there", text.Quote(path))
		default:
			if effective.Task = state.Mount.Policy.Task; e.Task != nil {
				e.Notify("--task is ignored, since this session keeps the task policy that it began with")
			}
			return nil
		}
	}
	return nil
}

// returnToTask has a call judged by its task's workspace, even after a cd to another project.
func (e *Enforcer) returnToTask() {
	if path := os.Getenv(taskVariable); path != "" && mounts.Above(path) == path {
		e.Workspace = path
	}
}
