package pool

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

const folderName = "pools"

// sealTime is the modification time of a pool that nothing but guardfs has written to, and
// that guardfs did not leave half way. Every file system can hold it exactly.
var sealTime = disk.Time{Sec: 1_000_000_000}

// A Folder is the pools of the store behind this descriptor. It is made with the first of them.
type Folder int

func fileName(pool uint64) string { return fmt.Sprintf("%016x", pool) }

func (f Folder) enter() (int, error) {
	return unix.Openat(int(f), folderName, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Open opens a pool for reading.
func (f Folder) Open(pool uint64) (int, error) { return f.open(pool, unix.O_RDONLY) }

func (f Folder) open(pool uint64, flags int) (int, error) {
	dir, err := f.enter()
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	return unix.Openat(dir, fileName(pool), flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0o600)
}

func (f Folder) remove(pool uint64) error {
	dir, err := f.enter()
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Unlinkat(dir, fileName(pool), 0)
}

// sync makes the names of the pools durable, and the folder's own.
func (f Folder) sync() error {
	dir, err := f.enter()
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Fsync(dir)
}

func (f Folder) list() (map[uint64]disk.Stat, error) {
	dir, err := f.enter()
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	names, err := disk.List(dir)
	pools := map[uint64]disk.Stat{}
	for _, name := range names {
		if pool, err := strconv.ParseUint(name, 16, 64); err == nil && fileName(pool) == name {
			if stat, err := disk.StatAt(dir, name); err == nil && stat.IsRegular() {
				pools[pool] = stat
			}
		}
	}
	return pools, err
}

// Bytes returns the disk space that the pools take.
func (f Folder) Bytes() (bytes int64, err error) {
	pools, err := f.list()
	for _, stat := range pools {
		bytes += stat.Blocks * 512
	}
	return bytes, err
}

func seal(fd int) error {
	times := []unix.Timespec{sealTime.Timespec(), sealTime.Timespec()}
	return disk.SetTimes(fd, times)
}
