package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"guardfs/intercept"
	"guardfs/internal/mounts"
	"guardfs/internal/workspace"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// hookShell checks a typed line before it runs, or concludes it. Its arguments are pre or post, and the shell's pid.
func hookShell(in *invocation) error {
	in.workspace = workspace.FindAny(in.dir)
	e := &enforcer{
		invocation: in, person: true, request: intercept.Request{Dir: in.dir},
		call: rulings.Call{Agent: rulings.ByShell, ID: in.Args().Get(2)},
	}
	switch in.Args().Get(1) {
	case "pre":
		line, err := io.ReadAll(io.LimitReader(os.Stdin, intercept.MaxCommand+1))
		if err != nil {
			return err
		}
		e.request.Command = strings.TrimRight(string(line), "\n")
		return e.checkLine()
	case "post":
		// Whatever is wrong, the next line's check says so.
		if notice, _ := e.remountIfDead(); notice != "" {
			notify(notice)
		}
		_, _ = e.conclude(true)
		return nil
	}
	return usageError(in.Context, errors.New("`hook shell` is for the script that `guardfs shell-init` prints"))
}

func (e *enforcer) checkLine() error {
	r, err := e.enforce()
	if err == nil && r.Decision.Stops() {
		fmt.Fprint(os.Stderr, "guardfs: "+describeVerdict(r.Verdict))
		if r.Decision == policy.Block {
			fmt.Fprint(os.Stderr, e.describeRecord(r))
			return exit{code: exitBlocked}
		}
		if !askOnTerminal("guardfs cannot undo it.") {
			return exit{code: exitConflict}
		}
		if e.approved = r.ID; r.ID == 0 {
			return nil
		}
		if r, err = e.enforce(); err == nil && r.Decision.Stops() {
			err = errors.New(r.Reason)
		}
	}
	if err != nil && !runsUnguarded(err) {
		return exit{code: exitError}
	}
	return nil
}

// runsUnguarded asks, since a fault of guardfs's must not shut a person out of the shell that they need to mend it.
func runsUnguarded(fault error) bool {
	notify(fault.Error())
	return askOnTerminal("guardfs could not guard this line.")
}

// frozenShell returns the exit code of a hook that waits for a daemon in vain.
func frozenShell(when string, fault error) int {
	if when == "post" || runsUnguarded(fault) {
		return 0
	}
	return exitError
}

// askOnTerminal reads a byte at a time, so as to take nothing that was typed ahead for the shell.
func askOnTerminal(preamble string) bool {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer terminal.Close()
	defer mounts.Watchdog.Pause()()
	fmt.Fprint(terminal, preamble+" Run it? [y/N] ")
	var answer []byte
	for key := make([]byte, 1); ; answer = append(answer, key[0]) {
		if _, err := terminal.Read(key); err != nil || key[0] == '\n' || key[0] == '\r' {
			return err == nil && isYes(string(answer))
		}
	}
}
