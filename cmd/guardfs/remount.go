package main

import (
	"cmp"
	"strings"

	"guardfs/intercept"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// remountIfDead returns what to tell the caller, or "" if all was well. After an error, the next hook tries again.
func (in *invocation) remountIfDead() (notice string, err error) {
	if remounted, err := workspace.Remount(in.workspace, notify); !remounted {
		return "", err
	}
	return "the daemon had died, and " + text.Quote(in.workspace) + " is mounted again, with all that it had kept", nil
}

const afterRemount = "enter the folder afresh with `cd \"$PWD\"`"

// refuseOnce stops the call that found the daemon dead, since its shell is not inside the new mount.
// The ruling has no ID, as there is nothing for a person to allow.
func (e *enforcer) refuseOnce(notice string) ruling {
	r := ruling{Verdict: intercept.Verdict{
		Decision: policy.Block, Code: policy.BlockGuardRestarted, Reason: notice, Instead: afterRemount + ", and run the same again",
	}}
	e.call.Command = cmp.Or(e.call.Command, e.request.Command)
	e.open(true)
	_, _ = e.environment() // for the session; the refusal stands regardless
	_, _ = e.record(r, e.newRecord(), nil)
	return r
}

// tellOfRemount is for the hooks that stop nothing. It puts the news of a remount before what else they have to say.
func (e *enforcer) tellOfRemount(rest func() (string, error)) (string, error) {
	notice, err := e.remountIfDead()
	if err != nil {
		return "", err
	}
	text, err := rest()
	if notice != "" {
		text = strings.TrimSpace("guardfs: " + notice + "; " + afterRemount + ".\n" + text)
	}
	return text, err
}
