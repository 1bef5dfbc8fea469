package doctor

import (
	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/journal/layout"
	"guardfs/policy"
)

// examinePlace says where a workspace's store is, or would be.
func examinePlace(path string) Diagnosis {
	d, store := Diagnosis{Check: "store", Subject: path}, ""
	mounted := mounts.IsMounted(path)
	if client, err := service.Reach(path); err == nil {
		store = client.StorePath()
		client.Close()
	} else if mounted {
		return d.is(Skipped, "the daemon does not say where the history is")
	} else if dir, err := layout.Peek(path); err == nil {
		store = dir.Path()
		dir.Close()
	}
	switch hasPlace := !mounted && layout.HasPlace(path); {
	case store != "" && !disk.Within(store, path):
		return d.is(OK, "the history is outside the workspace, in %s", text.Quote(store))
	case hasPlace && store == "":
		return d.is(OK, "the history has a place outside the workspace")
	case hasPlace:
		return d.is(OK, "the history is in %s, and moves out when something is next recorded", policy.StoreFolder)
	}
	return d.is(Optional, "the history has to be inside the workspace, in %s, since a delete must stay one rename, and on its mount there is no folder "+
		"outside any workspace that you may write in; with no mount, `grep -r` and backups see it, and it goes when the folder does", policy.StoreFolder).
		fixedBy("on a container's volume, leave it; else set XDG_STATE_HOME to a folder outside the workspace, on the same mount")
}
