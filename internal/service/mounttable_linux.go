package service

import (
	"bytes"
	"slices"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

const fsType = "fuse.guardfs"

func mountAt(workspace string) *mountinfo.Info {
	for _, m := range mounts() {
		if m.Mountpoint == workspace {
			return m
		}
	}
	return nil
}

// deviceOf returns 0 for no mount.
func deviceOf(m *mountinfo.Info) uint64 {
	if m == nil {
		return 0
	}
	return unix.Mkdev(uint32(m.Major), uint32(m.Minor))
}

func isMounted(workspace string) bool { return mountAt(workspace) != nil }

func within(path, dir string) bool { return dir == "/" || disk.Within(path, dir) }

// MountAbove returns the mounted workspace that holds dir, or "".
func MountAbove(dir string) string {
	above := ""
	for _, m := range mounts() {
		if within(dir, m.Mountpoint) && len(m.Mountpoint) > len(above) {
			above = m.Mountpoint
		}
	}
	return above
}

// MountOverWorkingDir returns the workspace whose mount came after this process, or
// its shell, had entered dir, so that relative paths pass it by. Otherwise it returns "".
func MountOverWorkingDir(dir string) string {
	workspace := MountAbove(dir)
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

// Mounted returns the workspaces that have a mount, live or not. It touches none of them.
func Mounted() (workspaces []string) {
	for _, m := range mounts() {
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

// remembered has a table between [RememberMounts] and its end.
var remembered struct {
	sync.Mutex
	table *mountTable
}

// RememberMounts has the mount table read again only when the kernel reports a change, until forget is
// called. It is for short work, since the kernel does not report that a folder above a mount was renamed.
func RememberMounts() (forget func()) {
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

// mounts returns the guardfs mounts that this process sees whole. Reading the
// table touches none of them, so it works when one is stale.
func mounts() []*mountinfo.Info {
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
