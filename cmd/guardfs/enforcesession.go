package main

import (
	"guardfs/intercept"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
)

// environment also places the call in its session.
func (e *enforcer) environment() (env intercept.Environment, err error) {
	state := e.state()
	env = intercept.Environment{Workspace: e.workspace, DaemonPID: state.Mount.PID, Unguarded: state.MountedInside}
	if state.Mounted {
		// An agent's own tools work where it stands, wherever it starts its hooks.
		env.Mounted = e.beneath != e.workspace && (!e.greets || !state.HostBypasses() || service.Asker() == "")
		e.call.Session = state.Mount.Session
	} else if e.journal == nil && e.fault != nil && mounts.Above(e.workspace) != "" {
		return intercept.Environment{}, e.fault
	}
	if !e.greets || e.journal == nil {
		env.Policy, err = state.CallPolicy()
		return env, err
	}
	session, fault := e.journal.AgentSession(e.call.Agent, e.call.Conversation, e.restarts)
	if fault == nil {
		e.call.Session = session.ID
		env.Policy, err = workspace.FrozenPolicy(session)
	} else if env.Policy, err = state.CallPolicy(); err == nil { // so it was the journal that failed
		e.close()
		e.fault = fault
	}
	return env, err
}

func (e *enforcer) assess() (*intercept.Assessment, intercept.Environment, error) {
	env, err := e.environment()
	if err != nil {
		return nil, env, err
	}
	if err := e.applyTask(env.Policy); err != nil {
		return nil, env, err
	}
	if e.person && e.call.Session == "" {
		env.Policy.Task = nil // it is for a job, not for the person who set it
	}
	if e.person {
		env.Policy.Rules.Disable = append(env.Policy.Rules.Disable, "guard.verbs", "guard.configuration")
	}
	checker, err := intercept.New(env)
	if err != nil {
		return nil, env, err
	}
	return checker.Assess(e.request), env, nil
}
