package disk

import "golang.org/x/sys/unix"

// SyncInOrder makes a file durable before anything that is written after it.
func SyncInOrder(fd int) error { return unix.Fsync(fd) }

// SyncNow makes a file durable.
func SyncNow(fd int) error { return unix.Fsync(fd) }

// SyncAll makes all that was written to the file system durable.
func SyncAll(fd int) error { return unix.Syncfs(fd) }
