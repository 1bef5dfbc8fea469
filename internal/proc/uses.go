package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"
)

// Stopped reports whether the process stands still, for a signal or a debugger.
func (s Stat) Stopped() bool { return s.State == 'T' || s.State == 't' }

// StuckInFuse reports whether a thread of this process waits for a FUSE daemon, and still has not run after some time.
func StuckInFuse(patience time.Duration) bool {
	self := os.Getpid()
	for _, thread := range names(Path(self, "task")) {
		of := func(name string) string { return string(read(self, "task/"+thread+"/"+name, 128)) }
		waits := func() bool { return strings.HasPrefix(of("wchan"), "request_wait_answer") }
		if ran := of("schedstat"); waits() {
			if time.Sleep(patience); waits() && of("schedstat") == ran {
				return true
			}
		}
	}
	return false
}

// An Opened is how a process has a file open.
type Opened struct {
	Flags  int
	Locked bool
}

// Descriptor describes one of the process's descriptors, unless that is closed.
func Descriptor(pid int, fd string) (Opened, bool) {
	text := read(pid, "fdinfo/"+fd, 512)
	_, rest, ok := strings.Cut(string(text), "\nflags:")
	octal, _, _ := strings.Cut(rest, "\n")
	flags, _ := strconv.ParseInt(strings.TrimSpace(octal), 8, 64)
	return Opened{Flags: int(flags), Locked: bytes.Contains(text, []byte("\nlock:"))}, ok
}

// DescriptorMentions searches all that the kernel says of a descriptor, which for inotify is a line for each watch.
func DescriptorMentions(pid int, fd, text string) bool {
	info, _ := os.ReadFile(Path(pid, "fdinfo/"+fd))
	return bytes.Contains(info, []byte(text))
}

// FirstMount returns the number of the first mount that the process sees, which tells mount namespaces apart, or "".
func FirstMount(pid int) string {
	number, _, _ := strings.Cut(string(read(pid, "mountinfo", 16)), " ")
	return number
}

// Environment returns what the process started with, each setting as NAME=VALUE.
func Environment(pid int) []string {
	environment, _ := os.ReadFile(Path(pid, "environ"))
	return strings.Split(string(environment), "\x00")
}
