package main

import (
	"guardfs/intercept"
	"guardfs/internal/workspace"
)

// environmentOf describes a workspace as it is now, with the policy that holds for this process.
func environmentOf(path string) (env intercept.Environment, err error) {
	state, err := workspace.Inspect(path, notify)
	if err != nil {
		return env, err
	}
	env = intercept.Environment{Workspace: path, Mounted: state.Mounted, DaemonPID: state.Mount.PID, Unguarded: state.MountedInside}
	env.Policy, err = state.CallPolicy()
	return env, err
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
