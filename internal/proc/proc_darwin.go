package proc

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Read describes a process, unless it is gone.
func Read(pid int) (Stat, bool) {
	if pid <= 0 { // the kernel is its own parent
		return Stat{}, false
	}
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Stat{}, false
	}
	const zombie, calledExec = 5, 0x4000 // SZOMB and P_EXEC in sys/proc.h
	stat := Stat{
		Identity:   Identity{PID: pid, Start: uint64(info.Proc.P_starttime.Nano() / int64(Tick))},
		Name:       unix.ByteSliceToString(info.Proc.P_comm[:]),
		State:      'R',
		Parent:     int(info.Eproc.Ppid),
		Group:      int(info.Eproc.Pgid),
		Foreground: int(info.Eproc.Tpgid),
		Forked:     info.Proc.P_flag&calledExec == 0,
	}
	if info.Proc.P_stat == zombie {
		stat.State = 'Z'
	}
	return stat, true
}

// commandLine returns the arguments, each ended by a zero byte. The kernel gives their
// count, the program's path, padding, the arguments, and then the environment.
func commandLine(pid int) []byte {
	raw, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(raw) < 4 {
		return nil
	}
	_, args, _ := bytes.Cut(raw[4:], []byte{0})
	args = bytes.TrimLeft(args, "\x00")
	rest := args
	for count := binary.NativeEndian.Uint32(raw); count > 0 && len(rest) > 0; count-- {
		_, rest, _ = bytes.Cut(rest, []byte{0})
	}
	return args[:len(args)-len(rest)]
}
