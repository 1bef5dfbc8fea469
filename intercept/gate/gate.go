// Package gate runs the checker that stands before a high-impact command. Only a plain "nothing found" passes.
package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"guardfs/internal/text"
	"guardfs/policy"
)

// MaxOutput is how much a checker may print.
const MaxOutput = 1 << 20

// A Result is what came of one checker. Only the embedded record is ever stored.
type Result struct {
	policy.GateRecord
	// Cause says why the check failed, and Places where the first findings are. Neither quotes a finding.
	Cause  string
	Places []string
}

// Run runs a gate's checker on a workspace.
func Run(gate policy.Gate, workspace string) Result {
	if gate.Distrusted {
		return Result{
			GateRecord: policy.GateRecord{Checker: gate.Checker[0], Failed: true, Exit: -1},
			Cause:      policy.FileName + " has changed since it was trusted, so the person must read it and run `guardfs trust`",
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), gate.Timeout())
	defer cancel()
	stdout, stderr := &capped{limit: MaxOutput, full: cancel}, &capped{limit: 4096, full: func() {}}
	checker := exec.CommandContext(ctx, gate.Checker[0], append(slices.Clone(gate.Checker[1:]), workspace)...)
	checker.Dir, checker.Stdout, checker.Stderr, checker.WaitDelay = workspace, stdout, stderr, time.Second
	checker.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	checker.Cancel = func() error { return syscall.Kill(-checker.Process.Pid, syscall.SIGKILL) }
	began := time.Now()
	err := checker.Run()
	r := Result{GateRecord: policy.GateRecord{
		Checker: gate.Checker[0], Exit: checker.ProcessState.ExitCode(), Millis: time.Since(began).Milliseconds(),
		TimedOut: errors.Is(ctx.Err(), context.DeadlineExceeded), Overflowed: stdout.overflowed,
	}}
	var findings []json.RawMessage
	output := bytes.TrimSpace(text.Decode(stdout.kept))
	switch {
	case r.Overflowed:
		r.Cause = "it printed over 1 MiB"
	case r.TimedOut:
		r.Cause = fmt.Sprintf("it took over %v", gate.Timeout())
	case checker.ProcessState == nil:
		r.Cause = "it could not be started: " + err.Error()
	case r.Exit != 0 && r.Exit != 1 || errors.Is(err, exec.ErrWaitDelay):
		r.Cause = "it ended with " + err.Error()
	case len(output) > 0 && (output[0] != '[' || json.Unmarshal(output, &findings) != nil):
		r.Cause = "its output is not a JSON array"
	case r.Exit == 1 && len(findings) == 0:
		r.Cause = "it exited 1 and listed no finding"
	}
	if r.Failed, r.Findings = r.Cause != "", len(findings); r.Failed {
		if said, _, _ := strings.Cut(strings.TrimSpace(string(stderr.kept)), "\n"); said != "" {
			said = policy.Redact(said) // first, since a cut may take what marks a secret as one
			r.Cause += " (" + said[:min(len(said), 200)] + ")"
		}
	}
	const most = 5
	for _, finding := range findings[:min(len(findings), most)] {
		if place := placeOf(finding); place != "" {
			r.Places = append(r.Places, place)
		}
	}
	return r
}

// placeOf takes from a finding only the fields that cannot be the secret itself.
func placeOf(finding json.RawMessage) string {
	var f struct {
		File, Path, Rule, RuleID string
		Line, StartLine          int
	}
	_ = json.Unmarshal(finding, &f) // a finding may have any shape
	place := f.File + f.Path
	if line := max(f.Line, f.StartLine); line > 0 && place != "" {
		place += fmt.Sprintf(":%d", line)
	}
	if rule := f.Rule + f.RuleID; rule != "" {
		place += " (" + rule + ")"
	}
	return strings.TrimSpace(place[:min(len(place), 200)])
}

// capped keeps the start of an output.
type capped struct {
	kept       []byte
	limit      int
	overflowed bool
	full       func()
}

func (c *capped) Write(data []byte) (int, error) {
	room := c.limit - len(c.kept)
	if c.kept = append(c.kept, data[:min(len(data), room)]...); len(data) > room {
		c.overflowed = true
		c.full()
	}
	return len(data), nil
}
