package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"guardfs/intercept"
	"guardfs/journal"
	"guardfs/policy"
)

// hookShell checks a typed line before it runs, or concludes it. Its arguments are pre or post, and the shell's pid.
func hookShell(in *invocation) error {
	in.workspace = findAnyWorkspace(in.dir)
	e := &enforcer{
		invocation: in, person: true, request: intercept.Request{Dir: in.dir},
		call: journal.Call{Agent: journal.ByShell, ID: in.Args().Get(2)},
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
		_, _ = e.conclude(true) // whatever is wrong, the next line's check says so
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
	// A fault of guardfs's must not shut a person out of the shell that they need to mend it.
	if err != nil {
		if notify(err.Error()); !askOnTerminal("guardfs could not guard this line.") {
			return exit{code: exitError}
		}
	}
	return nil
}

// askOnTerminal reads a byte at a time, so as to take nothing that was typed ahead for the shell.
func askOnTerminal(preamble string) bool {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer terminal.Close()
	fmt.Fprint(terminal, preamble+" Run it? [y/N] ")
	var answer []byte
	for key := make([]byte, 1); ; answer = append(answer, key[0]) {
		if _, err := terminal.Read(key); err != nil || key[0] == '\n' || key[0] == '\r' {
			return err == nil && isYes(string(answer))
		}
	}
}
