package versions

import "golang.org/x/sys/unix"

// syncInOrder makes a file durable before anything that is written after it.
func syncInOrder(fd int) error { return unix.Fsync(fd) }

func syncNow(fd int) error { return unix.Fsync(fd) }

func syncAll(fd int) error { return unix.Syncfs(fd) }
