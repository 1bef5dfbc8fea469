package service

import (
	"strings"

	"github.com/moby/sys/mountinfo"
)

// MountedInside returns the writable file systems that were mounted inside the workspace after
// its own mount. The kernel sends their changes straight to them, so nothing on them is kept.
func (c *Client) MountedInside() (mountpoints []string) {
	guard := mountAt(c.workspace)
	if guard == nil {
		return nil
	}
	all, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(c.workspace))
	above := map[int]bool{guard.ID: true}
	for _, m := range all {
		if above[m.ID] = m.ID == guard.ID || above[m.Parent]; above[m.ID] && m.FSType != fsType && !strings.HasPrefix(m.Options, "ro") {
			mountpoints = append(mountpoints, m.Mountpoint)
		}
	}
	return mountpoints
}
