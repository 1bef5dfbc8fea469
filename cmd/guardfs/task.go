package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// taskVariable holds the workspace of a session that has a task policy, for its processes that leave that folder.
const taskVariable = "GUARDFS_TASK_WORKSPACE"

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "take the task policy from `FILE[#ID]`, an evals.json, or with auto detect one"}
}

// applyTask puts the task policy of --task in place. A verb that acts keeps the one that its session
// began with, or the job could choose its own. A verb that only answers a question takes any.
func (in *invocation) applyTask(effective *policy.Policy) (err error) {
	starts, named := in.Command.Name == "run", in.IsSet("task")
	if named {
		if effective.Task, err = policy.LoadTask(in.String("task"), in.dir, in.workspace); err != nil {
			return fmt.Errorf("--task: %w", err)
		}
	}
	if !starts && (!named || !in.Bool("enforce")) {
		return nil
	}
	frozen, workspace, err := in.sessionTask()
	switch {
	case err != nil:
		return err
	case frozen == nil:
	case workspace != in.workspace:
		return fmt.Errorf("this session's task policy holds it inside %s; run the command there", text.Quote(workspace))
	default:
		if effective.Task = frozen; named {
			notify("--task is ignored, since this session keeps the task policy that it began with")
		}
	}
	if starts && effective.Task != nil {
		return os.Setenv(taskVariable, in.workspace)
	}
	return nil
}

// sessionTask returns the task policy of the `guardfs run` that this process is under, if it has one.
func (in *invocation) sessionTask() (task *policy.Task, workspace string, err error) {
	for _, workspace := range []string{os.Getenv(taskVariable), in.workspace} {
		if task, err = taskOfSessionIn(workspace); task != nil || err != nil {
			return task, workspace, err
		}
	}
	return nil, "", nil
}

func taskOfSessionIn(path string) (*policy.Task, error) {
	if path == "" {
		return nil, nil
	}
	state, err := workspace.Inspect(path, notify)
	if err != nil || !state.InSession() {
		return nil, err
	}
	return state.Mount.Policy.Task, nil
}

// returnToTask has a call judged by its task's workspace, even after a cd to another project.
func (in *invocation) returnToTask() {
	if workspace := os.Getenv(taskVariable); workspace != "" && mounts.Above(workspace) == workspace {
		in.workspace = workspace
	}
}

func describeTask(task *policy.Task) string {
	if task == nil {
		return ""
	}
	var written strings.Builder
	row := func(label string, values ...string) {
		if len(values) > 0 {
			fmt.Fprintf(&written, "%-12s %s\n", label, text.Printable(strings.Join(values, ", ")))
		}
	}
	source := text.Quote(task.Source)
	if task.Detected {
		source += "  (profiles detected)"
	}
	row("task", source)
	row("profiles", task.Profiles...)
	row("tools", task.AllowTools...)
	row("commands", task.AllowCommands...)
	if len(task.AllowTools)+len(task.AllowCommands) == 0 {
		row("commands", "none that installs, builds, tests or runs")
	}
	return written.String()
}
