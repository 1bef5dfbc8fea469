package main

import (
	"encoding/json"
	"errors"
	"sync"

	"guardfs/intercept"
	"guardfs/internal/service"
	"guardfs/journal"
	"guardfs/policy"
)

// environment also places the call in its session.
func (e *enforcer) environment() (env intercept.Environment, err error) {
	env.Workspace = e.workspace
	current := func() (*policy.Policy, error) { return policy.Load(e.workspace) }
	if client, mounted := e.journal.(*service.Client); mounted {
		current = func() (*policy.Policy, error) { return mountedPolicy(e.workspace, client) }
		// An agent's own tools work where it stands, wherever it starts its hooks.
		env.Mounted = e.beneath != e.workspace && (!e.greets || !client.HostBypasses() || service.Asker() == "")
		env.Unguarded = client.MountedInside
		env.DaemonPID, e.call.Session = client.Status.PID, client.Status.Session
	} else if e.journal == nil && e.fault != nil && service.MountAbove(e.workspace) != "" {
		return intercept.Environment{}, e.fault
	}
	if e.greets && e.journal != nil {
		env.Policy, err = e.greet(sync.OnceValues(current))
	} else {
		env.Policy, err = current()
	}
	return env, err
}

// greet returns the policy that the conversation began with. Only a new one needs the current policy, which may fail to load.
func (e *enforcer) greet(current func() (*policy.Policy, error)) (*policy.Policy, error) {
	greeting := journal.Greeting{Agent: e.call.Agent, Conversation: e.call.Conversation}
	session, err := journal.Session{}, journal.ErrNotFound
	if !e.restarts && !e.elsewhere {
		session, err = e.journal.Greet(greeting)
	}
	if errors.Is(err, journal.ErrNotFound) {
		if greeting.Policy, err = current(); err != nil {
			return greeting.Policy, err
		}
		session, err = e.journal.Greet(greeting)
	}
	if err != nil {
		e.close()
		e.fault = err
		return current()
	}
	e.call.Session = session.ID
	frozen := policy.Default()
	return frozen, json.Unmarshal(session.Policy, frozen)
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
