package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
)

func TestSignalsStopLongWork(t *testing.T) {
	if work := os.Getenv("INTERRUPTED_WORK"); work != "" {
		workUntilInterrupted(work)
	}
	for _, c := range []struct {
		work, says string
		signal     unix.Signal
		twice      bool
		patient    bool
	}{
		{work: "heeds", says: "cancelled\ntidied\n", signal: unix.SIGINT},
		{work: "heeds", says: "cancelled\ntidied\n", signal: unix.SIGTERM},
		{work: "never asks", signal: unix.SIGINT},
		{work: "prompts", signal: unix.SIGINT},
		{work: "hangs", says: "cancelled\n", signal: unix.SIGINT, twice: true},
		{work: "hangs", says: "cancelled\n", signal: unix.SIGTERM, patient: true},
		{work: "purge", says: "cancelled\ntidied\n", signal: unix.SIGINT, patient: true},
		{work: "purge", says: "cancelled\n", signal: unix.SIGINT, twice: true},
	} {
		t.Run(c.work, func(t *testing.T) {
			if signal.Ignored(c.signal) {
				signal.Notify(make(chan os.Signal, 1), c.signal) // or the child would ignore it too, as after a shell's &
			}
			t.Parallel()
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSignalsStopLongWork$")
			child.Env = append(os.Environ(), "INTERRUPTED_WORK="+c.work)
			pipe, err := child.StdoutPipe()
			if err := errors.Join(err, child.Start()); err != nil {
				t.Fatal(err)
			}
			lines := bufio.NewScanner(pipe)
			lines.Scan() // it is at work
			sent, said := time.Now(), ""
			_ = child.Process.Signal(c.signal)
			for lines.Scan() {
				if said += lines.Text() + "\n"; c.twice {
					_ = child.Process.Signal(c.signal)
				}
			}
			ended := child.Wait()
			if status := child.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != c.signal || said != c.says {
				t.Errorf("it said %q, and ended with %v", said, ended)
			}
			if took := time.Since(sent); (took >= stopPatience) != c.patient {
				t.Errorf("it took %v", took)
			}
		})
	}
}

func workUntilInterrupted(work string) {
	_ = interrupts.offer(&cli.Context{Command: &cli.Command{Name: work}})
	switch work {
	case "heeds", "hangs", "purge":
		ctx, cancel := context.WithCancel(&interrupts)
		defer cancel()
		fmt.Println("working")
		<-ctx.Done()
		fmt.Println("cancelled")
	case "prompts":
		_ = interrupts.Err()
		defer interrupts.pause()()
		fallthrough
	default:
		fmt.Println("working")
	}
	if work == "purge" {
		time.Sleep(stopPatience + time.Second)
	}
	if work == "heeds" || work == "purge" {
		fmt.Println("tidied")
		interrupts.dieIfCaught()
	}
	time.Sleep(time.Minute)
}
