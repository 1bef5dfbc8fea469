package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Read describes a process or a thread, unless it is gone.
func Read(pid int) (Stat, bool) {
	text := read(pid, "stat", 512)
	open, end := bytes.IndexByte(text, '('), bytes.LastIndexByte(text, ')')
	if open < 0 || end < open {
		return Stat{}, false
	}
	fields := strings.Fields(string(text[end+1:]))
	if len(fields) < 20 {
		return Stat{}, false
	}
	number := func(i int) uint64 {
		n, _ := strconv.ParseUint(fields[i], 10, 64)
		return n
	}
	const forkedWithoutExec, kernelThread = 0x40, 0x200000
	return Stat{
		Identity:   Identity{PID: pid, Start: number(19)},
		Name:       string(text[open+1 : end]),
		State:      fields[0][0],
		Parent:     int(number(1)),
		Group:      int(number(2)),
		Foreground: int(number(5)),
		Forked:     number(6)&forkedWithoutExec != 0,
		Kernel:     number(6)&kernelThread != 0,
	}, true
}

// commandLine returns the arguments, each ended by a zero byte.
func commandLine(pid int) []byte { return read(pid, "cmdline", 32<<10) }

// Mounts returns the mounts that a process sees, unless it is gone.
func Mounts(pid int) (mounts []*mountinfo.Info, ok bool) {
	table, err := os.Open(Path(pid, "mountinfo"))
	if err != nil {
		return nil, false
	}
	defer table.Close()
	mounts, _ = mountinfo.GetMountsFromReader(table, nil)
	return mounts, true
}
