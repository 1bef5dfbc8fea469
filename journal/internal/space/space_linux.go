package space

import "golang.org/x/sys/unix"

func blockSize(stat *unix.Statfs_t) int64 { return stat.Frsize }
