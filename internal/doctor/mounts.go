package doctor

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
)

// examineMounts asks all mounts at once, so that frozen ones cost their time only once. Trouble is a failure
// in own, the mount that the doctor was called in, and a warning in another. next is the part that can examine its workspace.
func (e examination) examineMounts(ctx context.Context, own string) (_ []Diagnosis, next part, _ error) {
	workspaces := mounts.All()
	if len(workspaces) == 0 {
		return []Diagnosis{
			Diagnosis{Check: "mount"}.is(OK, "nothing is mounted, so no mount is stale"),
			Diagnosis{Check: "bypass"}.is(Skipped, "there is no mount to bypass"),
		}, workspacePart, nil
	}
	found, errs := make([][]Diagnosis, len(workspaces)), make([]error, len(workspaces))
	var asking sync.WaitGroup
	for i, workspace := range workspaces {
		asking.Go(func() { found[i], errs[i] = e.examineOneMount(ctx, workspace) })
	}
	asking.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, next, err
	}
	next = workspacePart
	for i, workspace := range workspaces {
		switch state := &found[i][0]; {
		case workspace != own && state.Status == Failed:
			state.Status = Warning
		case workspace == own && state.Status != OK:
			next = unreachablePart
		}
	}
	return slices.Concat(found...), next, nil
}

// examineOneMount returns the state of the mount, and then what else is known of it.
func (e examination) examineOneMount(ctx context.Context, workspace string) ([]Diagnosis, error) {
	state, err := e.delegate(ctx, mountPart, workspace)
	if err != nil || state[0].Status != OK {
		return state, err
	}
	bypassers, err := e.delegate(ctx, bypassPart, workspace)
	return append(state, bypassers...), err
}

func describeFrozen(workspace string) Diagnosis {
	d := Diagnosis{Check: "mount", Subject: workspace}.is(Failed, "%s is frozen: its daemon gave no answer within %s", text.Quote(workspace), mountPart.patience)
	return d.fixedBy("%s", mounts.FrozenRemedy(workspace))
}

func examineMount(workspace string) Diagnosis {
	d := Diagnosis{Check: "mount", Subject: workspace}
	client, err := service.Reach(workspace)
	switch {
	case errors.Is(err, service.ErrStale):
		return d.is(Failed, "%s is a stale mount: its daemon has died; what it kept is safe", text.Quote(workspace)).
			fixedBy("guardfs unmount %s; a shell that is inside then needs `cd \"$PWD\"`", text.Quote(workspace))
	case errors.Is(err, service.ErrNotMounted):
		return d.is(Skipped, "%s was unmounted just now", text.Quote(workspace))
	case errors.Is(err, unix.EACCES):
		return d.is(Skipped, "%s is another user's mount", text.Quote(workspace))
	case err != nil:
		return d.is(Failed, "%v", err).fixedBy("guardfs unmount %s, and mount it again", text.Quote(workspace))
	}
	defer client.Close()
	if client.Status.CheckVersion(workspace) != nil {
		return d.is(Failed, "the daemon of %s is of another version of guardfs", text.Quote(workspace)).fixedBy("guardfs unmount %s, and mount it again", text.Quote(workspace))
	}
	return d.is(OK, "%s answers (daemon pid %d)", text.Quote(workspace), client.Status.PID)
}

func examineBypassers(workspace string) []Diagnosis {
	client, err := service.Reach(workspace)
	if err != nil {
		return nil // the mount has gone since it answered
	}
	client.Close()
	d := Diagnosis{Check: "bypass", Subject: workspace}
	var found []Diagnosis
	var others []mounts.Process
	for _, p := range mounts.Bypassers(workspace) {
		waits := p.Own && client.Status.Session != "" || slices.ContainsFunc(client.Status.Sessions, func(s service.LiveSession) bool { return s.Awaits(p.PID) })
		if p.Shares != "" {
			found = append(found, d.is(Warning, "%s has %s %s beneath the mount, so a second writer could corrupt it", mounts.Describe([]mounts.Process{p}), text.Quote(p.Shares), p.Use).
				fixedBy("restart that program before anything else opens the file"))
		} else if !waits {
			others = append(others, p)
		}
	}
	if len(others) > 0 {
		found = append(found, d.is(Warning, "in %s from before the mount, and so not guarded: %s", text.Quote(workspace), mounts.Describe(others)).
			fixedBy("in a shell, type `cd .`; restart any other program"))
	} else if found == nil {
		found = append(found, d.is(OK, "no process works beneath the mount of %s", text.Quote(workspace)))
	}
	return found
}
