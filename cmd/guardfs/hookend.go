package main

import (
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

// endCalls closes the calls that the agent will not report on: those inside one call, or with "" all of a turn.
// It has nothing to say of a fault, since an agent takes any answer to these events for a reason to go on.
func (e *enforcer) endCalls(within string) {
	if e.workspace == "" || mounts.Above(e.workspace) == "" && !journal.MayHold(e.workspace) {
		return
	}
	if mounts.IsDead(e.workspace) {
		return // the next call's hook mounts again, and can say so
	}
	j, err := workspace.Open(e.workspace, journal.Options{}, func(string) {})
	if err != nil {
		return
	}
	defer j.Close()
	ending := journal.Ending{Conversation: e.call.Conversation, Subagent: e.call.Subagent, Within: within}
	if within == "" {
		ending.LatestCommand = disk.TimeOf(service.LatestCommand(func(setting string) bool { return isInherited(setting, e.call) }))
	}
	_ = j.EndCalls(ending)
}
