package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/internal/text"
)

// A doctorPart is some of the doctor's checks, which run in a process of their own.
type doctorPart struct {
	name  string
	check string // the one that is blamed if the process hangs
	// patience is how long it may take, and grace how long it may then clean up.
	patience, grace time.Duration
}

var (
	machinePart     = doctorPart{name: "machine", check: "fuse", patience: 15 * time.Second}
	mountPart       = doctorPart{name: "mount", check: "mount", patience: 5 * time.Second}
	bypassPart      = doctorPart{name: "bypass", check: "bypass", patience: 15 * time.Second}
	workspacePart   = doctorPart{name: "workspace", check: "workspace", patience: 15 * time.Second}
	unreachablePart = doctorPart{name: "unreachable", check: "hook", patience: 15 * time.Second}
	trialPart       = doctorPart{name: "trial", check: "trial", patience: 30 * time.Second, grace: 15 * time.Second}
)

var errHung = errors.New("it did not finish")

// examinePart is what the process of a part does. It prints one JSON array.
func examinePart(c *cli.Context) error {
	var found []diagnosis
	var err error
	switch c.String("part") {
	case machinePart.name:
		found = examineMachine()
	case mountPart.name:
		found = []diagnosis{examineMount(c.Args().First())}
	case bypassPart.name:
		found = examineBypassers(c.Args().First())
	case workspacePart.name:
		err = placed(0, func(in *invocation) error {
			found = in.examineWorkspace()
			return nil
		})(c)
	case unreachablePart.name:
		found = examineUnreachable()
	case trialPart.name:
		// Standard input ends when the doctor gives up, is interrupted, or is killed outright.
		wanted, cancel := context.WithCancel(c.Context)
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, os.Stdin)
		}()
		found = []diagnosis{tryLive(wanted)}
	default:
		err = usageError(c, errors.New("--part is for the doctor's own use"))
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(c.App.Writer).Encode(found)
}

// delegate runs a part, and reports it as failed if it hangs.
//
// Any path may lead into a frozen mount: the current folder, the home folder, an entry of PATH. A thread
// that waits there may not even die, and would keep its process from ending. Another process can be left behind.
func (e *examination) delegate(p doctorPart, args ...string) ([]diagnosis, error) {
	found, err := e.await(p, args...)
	if errors.Is(err, errHung) {
		return []diagnosis{diagnosis{Check: p.check}.is(unhealthy, "no answer within %s", p.patience).
			fixedBy("a mount or a disk hangs; see to any mount that is reported here, and to network folders on PATH")}, nil
	}
	return found, err
}

func (e *examination) await(p doctorPart, args ...string) (found []diagnosis, err error) {
	var placing []string
	if e.IsSet("C") {
		placing = []string{"-C", e.String("C")}
	}
	inTime, cancel := context.WithTimeout(e.interrupted, p.patience)
	defer cancel()
	child, err := ownProgram(context.Background(), slices.Concat(placing, []string{"doctor", "--part", p.name, "--"}, args)...)
	if err != nil {
		return nil, err
	}
	var output, complaint bytes.Buffer
	child.Stdout, child.Stderr = &output, &complaint
	lifeline, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start a check: %w; see that %s can be run", err, text.Quote(child.Path))
	}
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return nil, complaintIn(&complaint, err)
		}
		return found, json.Unmarshal(output.Bytes(), &found)
	case <-inTime.Done():
	}
	lifeline.Close()
	select {
	case <-ended:
	case <-time.After(p.grace):
		_ = child.Process.Kill() // it may have ended this instant
	}
	if err := e.interrupted.Err(); err != nil {
		return nil, err
	}
	return nil, errHung
}

// ownProgram prepares a guardfs in a process group of its own, which Ctrl-C does not reach.
func ownProgram(ctx context.Context, args ...string) (*exec.Cmd, error) {
	program, err := ownPath()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Args[0], cmd.SysProcAttr = "guardfs", &syscall.SysProcAttr{Setpgid: true}
	return cmd, nil
}

// complaintIn turns what a guardfs wrote on standard error into an error, or else returns how it ended.
func complaintIn(stderr io.Reader, ending error) error {
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		said = append(said, strings.TrimPrefix(lines.Text(), "guardfs: "))
	}
	if len(said) == 0 {
		return ending
	}
	return errors.New(strings.Join(said, ": "))
}
