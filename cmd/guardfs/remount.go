package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"guardfs/intercept"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/policy"
)

// remountIfDead mounts the workspace again if its daemon has died, so that no hook lets a call pass that the
// caller believes to be guarded. It returns what to tell the caller, whose own folder is not in the new mount,
// or "" if all was well. After an error, the next hook tries again.
func (in *invocation) remountIfDead() (notice string, err error) {
	if in.workspace == "" {
		return "", nil
	}
	if service.IsDead(in.workspace) {
		if client, err := service.Connect(in.workspace, func(string) {}); err == nil {
			client.Close() // another hook was quicker
			return in.remountNotice(), nil
		} else if !errors.Is(err, service.ErrNotMounted) {
			return "", err
		}
	}
	options, lapsed := service.Lapsed(in.workspace)
	if !lapsed {
		return "", nil
	}
	client, _, err := in.connectOrMount(options, in.checkSharers)
	if err != nil {
		return "", fmt.Errorf("its daemon has died, and %s cannot be mounted again: %w; to go on without the mount, the person can run `guardfs unmount`", text.Quote(in.workspace), err)
	}
	return in.remountNotice(), client.Close()
}

func (in *invocation) remountNotice() string {
	return "the daemon had died, and " + text.Quote(in.workspace) + " is mounted again, with all that it had kept"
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
