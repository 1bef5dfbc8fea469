//go:build linux

package main

import (
	"os"
	"os/signal"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// programs are put on PATH for all tests. Each is this test binary under another name.
var programs = map[string]func(){"guardfs": main}

func TestMain(m *testing.M) { testscript.Main(suite{m}, programs) }

type suite struct{ *testing.M }

// Run catches the signals that nohup or a shell's & has it ignore, so that the programs under test do not inherit that.
func (s suite) Run() int {
	for _, inherited := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(inherited) {
			signal.Notify(make(chan os.Signal, 1), inherited)
		}
	}
	return s.M.Run()
}
