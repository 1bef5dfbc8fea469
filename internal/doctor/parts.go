package doctor

import (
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

	"guardfs/internal/text"
)

// A part is some of the doctor's checks, which run in a process of their own.
type part struct {
	name  string
	check string // the one that is blamed if the process hangs
	// patience is how long it may take, and grace how long it may then clean up.
	patience, grace time.Duration
}

var (
	machinePart     = part{name: "machine", check: "fuse", patience: 15 * time.Second}
	mountPart       = part{name: "mount", check: "mount", patience: 5 * time.Second}
	bypassPart      = part{name: "bypass", check: "bypass", patience: 15 * time.Second}
	workspacePart   = part{name: WorkspacePart, check: "workspace", patience: 15 * time.Second}
	unreachablePart = part{name: "unreachable", check: "hook", patience: 15 * time.Second}
	trialPart       = part{name: "trial", check: "trial", patience: 30 * time.Second, grace: 15 * time.Second}
)

// WorkspacePart is the name of the part that [ExamineWorkspace] does.
const WorkspacePart = "workspace"

// ExaminePart does any other part, in the process that [Examine] has started for it. It reports whether there is such a part.
func ExaminePart(ctx context.Context, name, mount string, lifeline io.Reader) ([]Diagnosis, bool) {
	switch name {
	case machinePart.name:
		return examineMachine(), true
	case mountPart.name:
		return []Diagnosis{examineMount(mount)}, true
	case bypassPart.name:
		return examineBypassers(mount), true
	case unreachablePart.name:
		const why = "the mount has to answer first"
		return append([]Diagnosis{{Check: "workspace", Status: Skipped, Detail: why}, {Check: "space", Status: Skipped, Detail: why}}, examineHooks("", nil)...), true
	case trialPart.name:
		// The lifeline ends when the doctor gives up, is interrupted, or is killed outright.
		wanted, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			_, _ = io.Copy(io.Discard, lifeline)
		}()
		return []Diagnosis{tryLive(wanted)}, true
	}
	return nil, false
}

// delegate runs a part, and reports it as failed if it hangs.
//
// Any path may lead into a frozen mount: the current folder, the home folder, an entry of PATH. A thread
// that waits there may not even die, and would keep its process from ending. Another process can be left behind.
func (e examination) delegate(ctx context.Context, p part, args ...string) (found []Diagnosis, err error) {
	child := ownProgram(context.Background(), slices.Concat(e.placing, []string{"doctor", "--part", p.name, "--"}, args)...)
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
		if err == nil {
			err = json.Unmarshal(output.Bytes(), &found)
		}
		return found, complaintIn(&complaint, err)
	case <-time.After(p.patience):
	case <-ctx.Done():
	}
	lifeline.Close()
	select {
	case <-ended:
	case <-time.After(p.grace):
		_ = child.Process.Kill() // it may have ended this instant
	}
	if p == mountPart {
		return []Diagnosis{describeFrozen(args[0])}, ctx.Err()
	}
	return []Diagnosis{Diagnosis{Check: p.check}.is(Failed, "no answer within %s", p.patience).
		fixedBy("a mount or a disk hangs; see to any mount that is reported here, and to network folders on PATH")}, ctx.Err()
}

// ownProgram prepares a guardfs in a process group of its own, which Ctrl-C does not reach.
func ownProgram(ctx context.Context, args ...string) *exec.Cmd {
	program, err := os.Executable()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Args[0], cmd.SysProcAttr, cmd.Err = "guardfs", &syscall.SysProcAttr{Setpgid: true}, err
	return cmd
}

// complaintIn turns what a failed guardfs wrote on standard error into an error, or else returns how it ended.
func complaintIn(stderr *bytes.Buffer, ending error) error {
	if ending == nil || stderr.Len() == 0 {
		return ending
	}
	said := strings.TrimPrefix(strings.TrimSpace(stderr.String()), "guardfs: ")
	return errors.New(strings.NewReplacer("\nguardfs: ", ": ", "\n", ": ").Replace(said))
}
