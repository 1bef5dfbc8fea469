package caller

import (
	"fmt"
	"os"
	"slices"
	"time"

	"guardfs/internal/proc"
)

// LatestCommand returns when the newest process started that may be a command of the agent above this hook:
// one that descends from the agent, or whose environment has a setting that inherits reports. It is the
// zero time if there is none, and now where processes cannot be listed.
func LatestCommand(inherits func(setting string) bool) (latest time.Time) {
	// The agent starts its other hooks for this event at the same moment.
	const together = 200 * time.Millisecond
	own, known := proc.Read(os.Getpid())
	all, now := proc.All(), time.Now()
	if !known || len(all) == 0 {
		return now
	}
	above := append(proc.Ancestors(own.PID), own)
	agent, _ := AgentAbove(own.PID)
	for _, stat := range all {
		if stat.State == 'Z' || stat.Kernel || slices.ContainsFunc(above, func(each proc.Stat) bool { return each.PID == stat.PID }) {
			continue
		}
		// This process is younger than now, so the start comes out late, which errs towards a command that still runs.
		older := (time.Duration(own.Start) - time.Duration(stat.Start)) * proc.Tick
		if started := now.Add(proc.Tick - older); started.After(latest) {
			if slices.ContainsFunc(proc.Environment(stat.PID), inherits) || older > together && Descends(stat.PID, nameOf(agent)) {
				latest = started
			}
		}
	}
	return latest
}

// Asker names the agent's process that this one descends from, or returns "" if none is known for an agent.
func Asker() string {
	if agent, found := AgentAbove(os.Getpid()); found {
		return nameOf(agent)
	}
	return ""
}

func nameOf(process proc.Identity) string { return fmt.Sprintf("%d@%d", process.PID, process.Start) }

// Descends reports whether a process descends from one that [Asker] named.
func Descends(pid int, asker string) bool {
	return asker != "" && slices.ContainsFunc(proc.Ancestors(pid), func(above proc.Stat) bool { return nameOf(above.Identity) == asker })
}
