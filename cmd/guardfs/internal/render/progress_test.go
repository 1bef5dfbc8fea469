package render

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/creack/pty"
)

func TestProgressWaitsAndKeepsToTerminals(t *testing.T) {
	master, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	defer terminal.Close()
	reader, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer pipe.Close()
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	for _, work := range []struct {
		name, term string
		stderr     *os.File
		takes      time.Duration
		shown      bool
	}{
		{"long work", "xterm", terminal, progressDelay + time.Millisecond, true},
		{"short work", "xterm", terminal, progressDelay - time.Millisecond, false},
		{"a pipe", "xterm", pipe, time.Minute, false},
		{"a dumb terminal", "dumb", terminal, time.Minute, false},
	} {
		t.Setenv("TERM", work.term)
		os.Stderr = work.stderr
		synctest.Test(t, func(t *testing.T) { // in which the clock is simulated
			shown := false
			stop := ShowProgress(func() string { shown = true; return "working" })
			time.Sleep(work.takes)
			if stop(); shown != work.shown {
				t.Errorf("%s: shown is %v", work.name, shown)
			}
		})
	}
}
