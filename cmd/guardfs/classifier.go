package main

import (
	"errors"
	"os"
	"path/filepath"

	"guardfs/intercept"
	"guardfs/internal/service"
	"guardfs/policy"
)

// findAnyWorkspace is for the classifier, which also works where there is none: in the home folder, all is outside.
func findAnyWorkspace(dir string) string {
	workspace, _ := service.Find(dir)
	return workspace
}

// isMarked reports whether a workspace is one by its mount, store or repository, and not just a folder.
func isMarked(workspace string) bool {
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(workspace, name))
		return err == nil
	}
	return workspace != "" && (service.MountAbove(workspace) != "" || exists(policy.StoreName) || exists(".git"))
}

// environmentOf describes a workspace as it is now, with the policy that holds for this process.
func environmentOf(workspace string) (env intercept.Environment, err error) {
	env.Workspace = workspace
	client, err := service.Connect(workspace, notify)
	if errors.Is(err, service.ErrNotMounted) {
		env.Policy, err = policy.Load(workspace)
		return env, err
	}
	if err != nil {
		return env, err
	}
	defer client.Close()
	env.Mounted, env.DaemonPID = true, client.Status.PID
	env.Unguarded = client.MountedInside
	env.Policy, err = mountedPolicy(workspace, client)
	return env, err
}

func mountedPolicy(workspace string, client *service.Client) (*policy.Policy, error) {
	effective := client.Status.Policy
	if client.Status.Session == "" {
		// Outside a session the rules are not frozen, though the mount's path classes are.
		current, err := policy.Load(workspace)
		if err != nil {
			return effective, err
		}
		effective.Rules, effective.Task, effective.Gates = current.Rules, current.Task, current.Gates
	}
	return effective, nil
}

// checker returns the classifier for commands that start in a workspace.
func (in *invocation) checker(workspace string) (*intercept.Checker, error) {
	env, err := environmentOf(workspace)
	if err != nil {
		return nil, err
	}
	if err := in.applyTask(env.Policy); err != nil {
		return nil, err
	}
	// A shell from before the mount works beneath it, and so do its commands.
	env.Mounted = env.Mounted && in.beneath != workspace
	return intercept.New(env)
}
