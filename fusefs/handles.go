//go:build linux

package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// The bits of a handle.
const (
	// pinningHandle holds its node's descriptor open.
	pinningHandle = 1 << iota
	// directHandle writes past the kernel's pages. See FS.writesDirectly.
	directHandle
	// unsyncedHandle is known to have been opened without O_SYNC and O_DSYNC.
	unsyncedHandle
)

// Open asks the kernel never to ask again, unless opens are served.
func (fs *FS) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !fs.servesOpen {
		return fuse.ENOSYS
	}
	n := fs.nodes.get(in.NodeId)
	if n == nil {
		return fuse.Status(unix.ESTALE)
	}
	need := [...]access{read, write, read | write, nameOnly}[in.Flags&unix.O_ACCMODE]
	if fs.opened(n, in.Flags, out); need == read && n.hidden != nil {
		return fuse.OK
	}
	err := fs.with(in.NodeId, need, func(int) error { return nil })
	if err != nil {
		fs.nodes.countOpen(n, -1)
	}
	return status(err)
}

func (fs *FS) opened(n *node, flags uint32, out *fuse.OpenOut) {
	out.Fh, out.OpenFlags = 0, fuse.FOPEN_KEEP_CACHE
	if flags&unix.O_DSYNC == 0 {
		out.Fh |= unsyncedHandle
	}
	if fs.servesOpen {
		out.Fh |= pinningHandle
		fs.nodes.countOpen(n, 1)
	}
}

// Release ends a handle.
func (fs *FS) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	if n := fs.nodes.get(in.NodeId); n != nil && in.Fh&pinningHandle != 0 {
		fs.nodes.countOpen(n, -1)
	}
}

// Flush asks the kernel never to ask again. It still writes back mapped pages on close.
func (fs *FS) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

// OpenDir asks the kernel never to ask again, unless opens are served.
func (fs *FS) OpenDir(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if !fs.servesOpen && fs.server.KernelSettings().Flags64()&fuse.CAP_NO_OPENDIR_SUPPORT != 0 {
		return fuse.ENOSYS
	}
	out.OpenFlags = fuse.FOPEN_CACHE_DIR | fuse.FOPEN_KEEP_CACHE
	return fuse.OK
}

func (fs *FS) handOut(n *node, fd int, flags uint32, out *fuse.OpenOut) {
	fs.opened(n, flags, out)
	fs.nodes.install(n, fd, read|write).release()
}
