//go:build linux

package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"guardfs/internal/disk"
	"guardfs/internal/pnpm"
)

// misleadsPnpm reports whether a link is the trial whose success would have pnpm start a store in the workspace.
func (fs *FS) misleadsPnpm(in *fuse.LinkIn, name string) bool {
	source := fs.nodes.get(in.Oldnodeid)
	if source == nil || !pnpm.IsTrialName(name) {
		return false
	}
	path, _ := fs.nodes.pathOf(source)
	if _, base := disk.Split(path); !pnpm.IsTrialName(base) {
		return false
	}
	var attr fuse.AttrOut
	_, err := fs.describe(source.id, &attr)
	return err == nil && attr.Size == 0 && pnpm.StoreIsOutside(int(in.Pid), fs.Workspace)
}
