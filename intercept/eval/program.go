package eval

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/shell"
)

// patience is how long a guard may take over one command before that is an error.
const patience = 10 * time.Second

// Program returns the guard that a command line starts in dir. It reads a command on its standard
// input, and exits 0 to allow it or 2 to stop it.
func Program(commandLine, dir string) (Guard, error) {
	args, err := shell.Fields(commandLine, nil)
	if err != nil || len(args) > 0 && strings.Contains(args[0], "=") {
		args = []string{"sh", "-c", commandLine} // more than a program and its arguments
	}
	if len(args) == 0 {
		return nil, errors.New("the guard is empty; name a program")
	}
	if strings.Contains(args[0], "/") && args[0][0] != '/' {
		args[0] = dir + "/" + args[0]
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot start the guard: %w; check its name, its mode and your PATH", err)
	}
	return func(command string) (bool, time.Duration, error) { return ask(args, dir, command, patience) }, nil
}

func ask(args []string, dir, command string, limit time.Duration) (stops bool, took time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	guard := exec.CommandContext(ctx, args[0], args[1:]...)
	guard.Dir, guard.Stdin, guard.WaitDelay = dir, strings.NewReader(command), time.Second
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guard.Cancel = func() error { return syscall.Kill(-guard.Process.Pid, syscall.SIGKILL) }
	began := time.Now()
	err = guard.Run()
	took = time.Since(began)
	switch state := guard.ProcessState; {
	case ctx.Err() != nil:
		return false, took, fmt.Errorf("no answer in %v", limit)
	case state == nil || !state.Exited():
		return false, took, err
	case state.ExitCode() != 0 && state.ExitCode() != 2:
		return false, took, fmt.Errorf("%w: exit %d, where 0 allows and 2 stops", ErrInvalidVerdict, state.ExitCode())
	default:
		return state.ExitCode() == 2, took, nil
	}
}
