package mounts

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"guardfs/internal/disk"
	"guardfs/internal/proc"
)

// A namespace is the mounts that some processes see. Any user may read it, also of root's containers.
type namespace struct {
	mounts    []*mountinfo.Info
	processes []proc.Stat
	// own means that this process is one of them.
	own bool
}

// namespacesOf groups processes by the mounts that they see. The first is this process's own.
func namespacesOf(processes []proc.Stat) []*namespace {
	own := &namespace{own: true}
	own.mounts, _ = mountinfo.GetMounts(nil)
	all, byFirstMount := []*namespace{own}, map[string]*namespace{proc.FirstMount(os.Getpid()): own}
	for _, process := range processes {
		first := proc.FirstMount(process.PID)
		if first == "" || process.Kernel {
			continue
		}
		space := byFirstMount[first]
		if space == nil {
			mounts, ok := proc.Mounts(process.PID)
			if !ok {
				continue
			}
			space = &namespace{mounts: mounts}
			all, byFirstMount[first] = append(all, space), space
		}
		space.processes = append(space.processes, process)
	}
	return all
}

// A location is a folder as its file system knows it, which is the same in every namespace.
type location struct {
	major, minor int
	path         string
}

// locate returns the folder that a path leads to through m.
func locate(m *mountinfo.Info, dir string) location {
	return location{m.Major, m.Minor, path.Join(m.Root, strings.TrimPrefix(dir, m.Mountpoint))}
}

func (l location) holds(other location) bool {
	return l.major == other.major && l.minor == other.minor && disk.Within(other.path, l.path)
}

func sameDevice(a, b *mountinfo.Info) bool { return a.Major == b.Major && a.Minor == b.Minor }

// samePlacing reports whether two mounts show the same folder at the same path.
func samePlacing(a, b *mountinfo.Info) bool {
	return sameDevice(a, b) && a.Root == b.Root && a.Mountpoint == b.Mountpoint
}

func (n *namespace) parentOf(m *mountinfo.Info) *mountinfo.Info {
	if i := slices.IndexFunc(n.mounts, func(parent *mountinfo.Info) bool { return parent.ID == m.Parent && parent != m }); i >= 0 {
		return n.mounts[i]
	}
	return nil
}

// realLocation returns where the workspace's real folder is, with a mount over it or without.
func (n *namespace) realLocation(workspace string) (found location) {
	longest := -1
	for _, m := range n.mounts {
		if m.FSType != fsType && disk.Within(workspace, m.Mountpoint) && len(m.Mountpoint) >= longest {
			found, longest = locate(m, workspace), len(m.Mountpoint)
		}
	}
	return found
}

// pathsInto returns the paths at which the namespace has mounted a folder, or a part of it.
func (n *namespace) pathsInto(folder location) (paths []string) {
	for _, m := range n.mounts {
		switch shown := locate(m, m.Mountpoint); {
		case folder.holds(shown):
			paths = append(paths, m.Mountpoint)
		case shown.holds(folder):
			paths = append(paths, path.Join(m.Mountpoint, strings.TrimPrefix(folder.path, shown.path)))
		}
	}
	return paths
}

// isCopy reports whether the kernel made m from one of own's mounts, in starting a namespace or by
// propagation. Otherwise someone has asked for it, by a bind.
func (n *namespace) isCopy(m, original *mountinfo.Info, own *namespace) bool {
	parent, originalParent := n.parentOf(m), own.parentOf(original)
	if parent == nil || originalParent == nil { // its parent lies outside a chroot
		return samePlacing(m, original)
	}
	propagates := strings.Contains(parent.Optional, "shared:") || strings.Contains(parent.Optional, "master:")
	return m.Root == original.Root && locate(parent, m.Mountpoint) == locate(originalParent, original.Mountpoint) &&
		(propagates || samePlacing(parent, originalParent))
}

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
