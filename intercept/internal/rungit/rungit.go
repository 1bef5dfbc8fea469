// Package rungit asks git questions, in a way that changes nothing and that no configuration can reword.
package rungit

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const patience = 20 * time.Second

// A Git is git as it would start in a folder.
type Git struct {
	Dir string
	// Options come before the subcommand.
	Options []string
}

// Output runs a subcommand with some input.
func (g Git) Output(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	neutral := []string{"-C", g.Dir, "-c", "core.fsmonitor=false", "-c", "core.quotePath=true", "-c", "color.ui=false"}
	command := exec.CommandContext(ctx, "git", append(append(neutral, g.Options...), args...)...)
	command.Env = append(os.Environ(), "GIT_OPTIONAL_LOCKS=0", "LC_ALL=C", "LANGUAGE=C", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1")
	var stdout, stderr bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = strings.NewReader(input), &stdout, &stderr, time.Second
	if err := command.Run(); err != nil {
		cause, _, _ := strings.Cut(stderr.String(), "\n")
		return stdout.String(), fmt.Errorf("git %s failed: %s (%w)", args[0], cause, err)
	}
	return stdout.String(), nil
}

// Line returns a subcommand's one line of output.
func (g Git) Line(args ...string) (string, error) {
	output, err := g.Output("", args...)
	return strings.TrimSuffix(output, "\n"), err
}

// Names returns the output of a subcommand that was given -z.
func (g Git) Names(input string, args ...string) ([]string, error) {
	output, err := g.Output(input, args...)
	return strings.FieldsFunc(output, func(c rune) bool { return c == 0 }), err
}
