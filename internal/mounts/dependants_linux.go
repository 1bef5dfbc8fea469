package mounts

import (
	"fmt"
	"os"
	"slices"

	"github.com/moby/sys/mountinfo"

	"guardfs/internal/proc"
)

// Dependants returns those of the processes that an unmount would break, although the kernel would let it happen.
// A bind would answer ENOTCONN from then on, and a watch would never fire again.
func Dependants(workspace string, processes []proc.Stat) (found []Process) {
	spaces := namespacesOf(processes)
	own := spaces[0]
	i := slices.IndexFunc(own.mounts, func(m *mountinfo.Info) bool { return m.FSType == fsType && m.Mountpoint == workspace })
	if i < 0 {
		return nil
	}
	mount, through := own.mounts[i], viewOf(workspace, true)
	add := func(process proc.Stat, need string) {
		dependant := ProcessOf(process)
		dependant.Needs = need
		found = append(found, dependant)
	}
	for _, space := range spaces {
		hasCopy := false
		for _, m := range space.mounts {
			switch {
			case m == mount || !sameDevice(m, mount):
			case space.isCopy(m, mount, own):
				hasCopy = !space.own
			case space.own:
				found = append(found, Process{Needs: "a bind mount at " + m.Mountpoint})
			default:
				add(space.processes[0], "has it bound at "+m.Mountpoint)
			}
		}
		for _, process := range space.processes {
			// Any new namespace gets a copy of the mount, so only one that is in use counts.
			if hasCopy && through.inspect(process.PID).inside {
				add(process, "works in it")
			} else if watches(process.PID, mount) {
				add(process, "watches it")
			}
		}
	}
	return found
}

// watches reports whether a process has an inotify or fanotify watch on a file of the mount.
func watches(pid int, mount *mountinfo.Info) bool {
	if pid == os.Getpid() {
		return false
	}
	const minorBits = 20 // of a device number inside the kernel
	device := fmt.Sprintf(" sdev:%x ", mount.Major<<minorBits|mount.Minor)
	for fd, target := range proc.OpenFiles(pid) {
		if (target == "anon_inode:inotify" || target == "anon_inode:[fanotify]") && proc.DescriptorMentions(pid, fd, device) {
			return true
		}
	}
	return false
}

// IsWatched reports whether any process has a watch on a file of the mount.
func IsWatched(workspace string) bool {
	mount := At(workspace)
	return mount != nil && slices.ContainsFunc(proc.All(), func(process proc.Stat) bool { return watches(process.PID, mount) })
}
