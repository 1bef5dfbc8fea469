//go:build linux

package fusefs

import (
	"errors"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/proc"
)

// Fsync syncs the real file. Its versions are durable already, or will be with it. Its writer has finished a state.
func (fs *FS) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if fs.isHidden(in.NodeId) {
		return fuse.OK
	}
	sync := unix.Fsync
	if in.FsyncFlags&1 != 0 {
		sync = unix.Fdatasync
	}
	err := fs.with(in.NodeId, read, sync)
	if errors.Is(err, unix.EACCES) {
		err = fs.with(in.NodeId, write, sync)
	}
	if n := fs.nodes.get(in.NodeId); n != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.writing != nil {
			n.writing.Finished(time.Now())
			n.writing.synced = true
			n.subject().pace().BusyUntil(time.Now())
		}
	}
	return status(err)
}

// FsyncDir syncs the real folder.
func (fs *FS) FsyncDir(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if fs.isHidden(in.NodeId) {
		return fuse.OK
	}
	return status(fs.with(in.NodeId, read, unix.Fsync))
}

// syncFlags returns the flags of pwritev2 that honour O_SYNC and O_DSYNC. The kernel
// can be relied on to send a sync by itself only after a write that went through its pages.
func syncFlags(in *fuse.WriteIn) int {
	switch {
	case in.Fh&directHandle == 0 && in.Flags&unix.O_DIRECT == 0:
		return 0
	case in.Flags&unix.O_SYNC == unix.O_SYNC:
		return unix.RWF_SYNC
	case in.Flags&unix.O_DSYNC != 0:
		return unix.RWF_DSYNC
	}
	return 0
}

// syncIfOpenedSo honours O_SYNC and O_DSYNC after a request that does not carry them.
func (fs *FS) syncIfOpenedSo(thread uint32, id, handle uint64, result fuse.Status) fuse.Status {
	if !result.Ok() || handle&unsyncedHandle != 0 || !proc.MayWriteSynced(int(thread)) {
		return result
	}
	return status(fs.with(id, write, unix.Fsync))
}
