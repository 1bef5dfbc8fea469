package mounts

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

const fsType = "fuse.guardfs"

// At returns the workspace's line in the mount table, or nil.
func At(workspace string) *mountinfo.Info {
	for _, m := range listed() {
		if m.Mountpoint == workspace {
			return m
		}
	}
	return nil
}

// Device returns 0 for no mount.
func Device(m *mountinfo.Info) uint64 {
	if m == nil {
		return 0
	}
	return unix.Mkdev(uint32(m.Major), uint32(m.Minor))
}

// IsMounted reports whether the workspace has a mount, live or not.
func IsMounted(workspace string) bool { return At(workspace) != nil }

// Above returns the mounted workspace that holds dir, or "".
func Above(dir string) string {
	above := ""
	for _, m := range listed() {
		if disk.Within(dir, m.Mountpoint) && len(m.Mountpoint) > len(above) {
			above = m.Mountpoint
		}
	}
	return above
}

// OverWorkingDir returns the workspace whose mount came after this process, or
// its shell, had entered dir, so that relative paths pass it by. Otherwise it returns "".
func OverWorkingDir(dir string) string {
	workspace := Above(dir)
	if workspace == "" {
		return ""
	}
	var here, afresh unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, ".", unix.AT_STATX_DONT_SYNC, 0, &here) != nil || unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &afresh) != nil ||
		here.Dev_major == afresh.Dev_major && here.Dev_minor == afresh.Dev_minor {
		return ""
	}
	return workspace
}

// All returns the workspaces that have a mount, live or not. It touches none of them.
func All() (workspaces []string) {
	for _, m := range listed() {
		workspaces = append(workspaces, m.Mountpoint)
	}
	slices.Sort(workspaces)
	return slices.Compact(workspaces)
}

// A mountTable is an open /proc/PID/mountinfo, and the guardfs mounts that it last listed.
type mountTable struct {
	fd     int
	mounts []*mountinfo.Info
}

// remembered has a table between [Remember] and its end.
var remembered struct {
	sync.Mutex
	table *mountTable
}

// Remember has the mount table read again only when the kernel reports a change, until forget is
// called. It is for short work, since the kernel does not report that a folder above a mount was renamed.
func Remember() (forget func()) {
	table := openMountTable()
	replace := func(table *mountTable) {
		remembered.Lock()
		defer remembered.Unlock()
		remembered.table.close()
		remembered.table = table
	}
	replace(table)
	return func() { replace(nil) }
}

// listed returns the guardfs mounts that this process sees whole. Reading the
// table touches none of them, so it works when one is stale.
func listed() []*mountinfo.Info {
	remembered.Lock()
	defer remembered.Unlock()
	table := remembered.table
	if table == nil {
		if table = openMountTable(); table == nil {
			return nil
		}
		defer table.close()
	} else if table.changed() {
		table.read()
	}
	return table.mounts
}

// openMountTable returns nil if there is no /proc. An os.File would have Go's poller take the reports of changes.
func openMountTable() *mountTable {
	fd, err := unix.Open("/proc/thread-self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	table := &mountTable{fd: fd}
	table.read()
	return table
}

func (t *mountTable) close() {
	if t != nil {
		unix.Close(t.fd)
	}
}

// changed reports whether anything was mounted or unmounted since it was last asked, or the table opened.
func (t *mountTable) changed() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(t.fd), Events: unix.POLLPRI}}, 0)
	return ready != 0 || err != nil
}

func (t *mountTable) read() {
	var text, ours []byte
	for {
		text = slices.Grow(text, 2048)
		size, _ := unix.Pread(t.fd, text[len(text):cap(text)], int64(len(text)))
		if size <= 0 {
			break
		}
		text = text[:len(text)+size]
	}
	// A machine with containers has hundreds of mounts, which are not worth parsing.
	for line := range bytes.Lines(text) {
		if bytes.Contains(line, []byte(fsType)) {
			ours = append(ours, line...)
		}
	}
	t.mounts, _ = mountinfo.GetMountsFromReader(bytes.NewReader(ours), func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != fsType || m.Root != "/", false
	})
}

// Inside returns the writable file systems that were mounted inside the workspace after
// its own mount. The kernel sends their changes straight to them, so nothing on them is kept.
func Inside(workspace string) (mountpoints []string) {
	guard := At(workspace)
	if guard == nil {
		return nil
	}
	all, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(workspace))
	above := map[int]bool{guard.ID: true}
	for _, m := range all {
		if above[m.ID] = m.ID == guard.ID || above[m.Parent]; above[m.ID] && m.FSType != fsType && !strings.HasPrefix(m.Options, "ro") {
			mountpoints = append(mountpoints, m.Mountpoint)
		}
	}
	return mountpoints
}
