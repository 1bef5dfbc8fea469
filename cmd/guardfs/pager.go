package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/text"
)

// pagerCommand returns the shell command that pages standard output, or "" if none should.
func pagerCommand() string {
	if !isCapableTerminal(os.Stdout) {
		return ""
	}
	for _, variable := range []string{"GUARDFS_PAGER", "PAGER"} {
		if command, set := os.LookupEnv(variable); set {
			return strings.TrimSpace(command)
		}
	}
	if _, err := exec.LookPath("less"); err != nil {
		return ""
	}
	return "less"
}

// page sends what write prints through the pager, if there is one. A write to in.out may then wait
// for a person, as one to a pipe may, so write must not have the journal open when it prints.
func (in *invocation) page(write func() error) error {
	command := pagerCommand()
	if command == "" || in.Bool("no-pager") {
		return write()
	}
	pager := exec.Command("sh", "-c", command)
	pager.Stdout, pager.Stderr, pager.Env = os.Stdout, os.Stderr, os.Environ()
	if _, set := os.LookupEnv("LESS"); !set {
		pager.Env = append(pager.Env, "LESS=FRX") // leave a short text on the screen, and pass colours
	}
	input, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	// The keyboard's signals are the pager's. To die of one would give the shell a terminal that is still in use.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, unix.SIGINT, unix.SIGQUIT)
	defer signal.Stop(interrupts)
	if err := pager.Start(); err != nil {
		return pagerFailure(command, err)
	}
	defer watchdog.pause()() // to exit would leave the pager with the terminal
	terminal := in.out
	in.out = bufio.NewWriter(input)
	err = errors.Join(write(), in.out.Flush())
	in.out = terminal
	input.Close()
	if failure := pager.Wait(); failure != nil && len(interrupts) == 0 {
		return pagerFailure(command, failure)
	}
	if errors.Is(err, unix.EPIPE) { // the person has read enough
		return nil
	}
	return err
}

// forImpatientReader runs write, and exits as if by SIGPIPE if its reader has gone. Really to
// die of `log | head` would leave the store open, and the next command a recovery to run.
func (in *invocation) forImpatientReader(write func() error) error {
	signal.Ignore(unix.SIGPIPE)
	err := write()
	if errors.Is(in.out.Flush(), unix.EPIPE) {
		return exit{code: 128 + int(unix.SIGPIPE)}
	}
	return err
}

func pagerFailure(command string, err error) error {
	return fmt.Errorf("the pager %s failed: %w; name another in GUARDFS_PAGER, or pass --no-pager", text.Quote(command), err)
}
