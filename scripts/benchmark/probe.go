package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
)

type status struct {
	Store    string
	Bytes    int64 `json:"quarantine_bytes"`
	Unpacked int64 `json:"unpacked_bytes"`
}

func (r *rig) status(dir string) (s status) {
	r.check(json.Unmarshal([]byte(r.sh(dir, "guardfs status --json")), &s))
	return s
}

// newestStep is 0 if there is none.
func (r *rig) newestStep(dir string) int {
	var newest struct{ ID int }
	r.check(json.Unmarshal([]byte(cmp.Or(r.sh(dir, "guardfs log -n 1 --json 2>/dev/null"), "{}")), &newest))
	return newest.ID
}

// sizeOf returns the disk space of all that is at path or below it, preallocated or not.
func (r *rig) sizeOf(path string) (bytes int64) {
	_, err := os.Lstat(path)
	r.check(err)
	r.check(filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		} else if errors.Is(err, fs.ErrNotExist) { // a daemon has just packed it
			return nil
		}
		return err
	}))
	return bytes
}

type cost struct {
	took time.Duration
	peak float64 // of the memory, in MB
}

// costOf runs guardfs once.
func (r *rig) costOf(dir, arguments string) cost {
	r.sh(r.scratch, "sync -f .")
	// A child's peak starts out as its parent's.
	debug.FreeOSMemory()
	r.check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	var said strings.Builder
	cmd := exec.CommandContext(r.ctx, "guardfs", strings.Fields(arguments)...)
	cmd.Dir, cmd.Stderr = dir, &said
	began := time.Now()
	if err := cmd.Run(); err != nil {
		r.check(fmt.Errorf("guardfs %s: %w\n%s", arguments, err, &said))
	}
	return cost{time.Since(began), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6}
}

func (r *rig) reportGrowth(what string, large, small cost) {
	r.report(what, "%.1f times the time (%s), %.1f times the memory (%.0f MB)",
		large.took.Seconds()/small.took.Seconds(), milliseconds(large.took), large.peak/small.peak, large.peak)
}
