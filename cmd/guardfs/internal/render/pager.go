package render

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

// Pager returns the shell command that pages this output, or "" if none should.
func (o *Output) Pager() string {
	if !IsCapableTerminal(o.file) {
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

// Page sends what write prints to o through a pager. A write may then wait
// for a person, as one to a pipe may, so write must not have the journal open when it prints.
func (o *Output) Page(command string, write func() error) error {
	pager := exec.Command("sh", "-c", command)
	pager.Stdout, pager.Stderr, pager.Env = o.file, os.Stderr, os.Environ()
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
	terminal := o.Writer
	o.Writer = bufio.NewWriter(input)
	err = errors.Join(write(), o.Flush())
	o.Writer = terminal
	input.Close()
	if failure := pager.Wait(); failure != nil && len(interrupts) == 0 {
		return pagerFailure(command, failure)
	}
	if errors.Is(err, unix.EPIPE) { // the person has read enough
		return nil
	}
	return err
}

func pagerFailure(command string, err error) error {
	return fmt.Errorf("the pager %s failed: %w; name another in GUARDFS_PAGER, or pass --no-pager", text.Quote(command), err)
}
