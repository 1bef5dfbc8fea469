package enforce

import (
	"strings"

	"guardfs/intercept"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

const afterRemount = "enter the folder afresh with `cd \"$PWD\"`"

// remount mounts the workspace again if its daemon has died, so that no hook lets a call pass that the
// caller believes to be guarded. It returns what to tell the caller, whose own folder is not in the new mount,
// or "" if all was well. After an error, the next hook tries again.
func (e Enforcer) remount() (notice string, err error) {
	remounted, err := workspace.Remount(e.Workspace, e.Notify)
	if remounted {
		notice = "the daemon had died, and " + text.Quote(e.Workspace) + " is mounted again, with all that it had kept"
	}
	return notice, err
}

// refuseAfterRemount stops the call that found the daemon dead, since its shell is not inside the new mount.
// The ruling has no ID, as there is nothing for a person to allow.
func (c *call) refuseAfterRemount(notice string) Ruling {
	r := Ruling{Verdict: intercept.Verdict{
		Decision: policy.Block, Code: policy.BlockGuardRestarted, Reason: notice, Instead: afterRemount + ", and run the same again",
	}}
	c.open(true)
	_, _ = c.environment(false) // for the session; the refusal stands regardless
	_, _ = c.record(r, c.newRecord(), nil)
	return r
}

// tellOfRemount is for the hooks that stop nothing. It puts the news of a remount before what else they have to say.
func (e Enforcer) tellOfRemount(rest func() (string, error)) (string, error) {
	notice, err := e.remount()
	if err != nil {
		return "", err
	}
	news, err := rest()
	if notice != "" {
		news = strings.TrimSpace("guardfs: " + notice + "; " + afterRemount + ".\n" + news)
	}
	return news, err
}
