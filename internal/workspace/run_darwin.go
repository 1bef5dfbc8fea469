package workspace

import (
	"errors"

	"guardfs/internal/mounts"
	"guardfs/internal/service"
)

// Run says why no job can be run: macOS has no mount.
func Run(path string, job Job, _ service.Notify) (Outcome, error) {
	if job.Confine {
		return Outcome{}, notRun(errors.New("--confine needs Linux, for Landlock and the mount; on macOS, use the agent's own sandbox and `guardfs install AGENT`"))
	}
	return Outcome{}, notRun(mounts.CheckMountable(path))
}
