//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// What is written synchronously, in whichever way, is on the disk when the call returns.
func TestSynchronousWrites(t *testing.T) {
	t.Parallel()
	data := make([]byte, 8192)
	writeWith := func(flags int) func(fd, source int) (int, error) {
		return func(fd, _ int) (int, error) { return unix.Pwritev2(fd, [][]byte{data}, 0, flags) }
	}
	copyRange := func(fd, source int) (int, error) {
		return unix.CopyFileRange(source, new(int64), fd, nil, len(data), 0)
	}
	sendFile := func(fd, source int) (int, error) { return unix.Sendfile(fd, source, new(int64), len(data)) }
	ways := []struct {
		name  string
		flags int
		write func(fd, source int) (int, error)
	}{
		{"O_SYNC", unix.O_SYNC, writeWith(0)},
		{"O_DSYNC", unix.O_DSYNC, writeWith(0)},
		{"O_APPEND", unix.O_DSYNC | unix.O_APPEND, writeWith(0)},
		{"O_DIRECT", unix.O_DSYNC | unix.O_DIRECT, writeWith(0)},
		{"RWF_SYNC", 0, writeWith(unix.RWF_SYNC)},
		{"RWF_DSYNC", 0, writeWith(unix.RWF_DSYNC)},
		{"copy_file_range", unix.O_SYNC, copyRange},
		{"sendfile", unix.O_DSYNC, sendFile},
	}
	for mode, env := range daemonModes {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, env...)
			r.check(os.WriteFile(r.path("source"), data, 0o644))
			daemon := r.mount()
			source, err := unix.Open(r.path("source"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
			r.check(err)
			defer unix.Close(source)
			unsynced := func(name string, flags int, write func(fd, source int) (int, error)) uint64 {
				fd, err := unix.Open(r.path(name), flags|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
				r.check(err)
				defer unix.Close(fd)
				if written, err := write(fd, source); written != len(data) {
					t.Fatalf("%s: wrote %d bytes: %v", name, written, err)
				}
				return dirtyPages(t, r, daemon, name)
			}
			for _, way := range ways {
				for _, access := range []int{unix.O_WRONLY, unix.O_RDWR} {
					name := fmt.Sprint(way.name, "-", access)
					for _, state := range []string{"new", "existing"} {
						if pages := unsynced(name, access|way.flags, way.write); pages > 0 {
							t.Errorf("%s, %s: %d pages are not on the disk", name, state, pages)
						}
					}
				}
			}
			// The control. Another program's sync may come between a write and the look at it.
			if !pollUntil(func() bool { return unsynced("plain", unix.O_WRONLY, copyRange) > 0 }) {
				t.Error("an ordinary write is synced too")
			}
		})
	}
}

// dirtyPages counts what the real file has in memory alone. It reaches that by the daemon's descriptor.
func dirtyPages(t *testing.T, r *rig, daemon int, name string) uint64 {
	folder := fmt.Sprintf("/proc/%d/fd/", daemon)
	entries, err := os.ReadDir(folder)
	r.check(err)
	for _, entry := range entries {
		if target, _ := os.Readlink(folder + entry.Name()); target != r.dir {
			continue
		}
		real, err := os.Open(folder + entry.Name() + "/" + name)
		r.check(err)
		defer real.Close()
		var pages unix.Cachestat_t
		if err := unix.Cachestat(uint(real.Fd()), &unix.CachestatRange{}, &pages, 0); err != nil {
			lacking(t, "cachestat needs Linux 6.5: %v", err)
		}
		return pages.Dirty + pages.Writeback
	}
	t.Fatal("the daemon does not have the workspace open")
	return 0
}
