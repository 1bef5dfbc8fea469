// Package doctor checks that guardfs can work here, and says how to fix what cannot. [ReadOverview] is the short answer.
//
// [Examine] changes nothing but a scratch folder of its own, and always comes to an end:
// whatever touches a path runs in another process, which is left behind if it hangs.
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

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
)

// A Status is how a check came out.
type Status string

// The outcomes.
const (
	OK       Status = "ok"
	Optional Status = "optional" // only a feature that few need is missing
	Warning  Status = "warning"  // guardfs works, but may not guard all that it should
	Failed   Status = "failed"
	Skipped  Status = "skipped"
)

// A Diagnosis is the outcome of one check. Its subject is the folder or the agent that it concerns.
type Diagnosis struct {
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

func (d Diagnosis) is(status Status, format string, args ...any) Diagnosis {
	d.Status, d.Detail = status, fmt.Sprintf(format, args...)
	return d
}

func (d Diagnosis) fixedBy(format string, args ...any) Diagnosis {
	d.Fix = fmt.Sprintf(format, args...)
	return d
}

// because takes the fix from the error's hint, if it has one.
func (d Diagnosis) because(status Status, err error) Diagnosis {
	if hinted, ok := errors.AsType[*text.HintedError](err); ok {
		d.Fix, err = hinted.Hint, hinted.Err
	}
	return d.is(status, "%v", err)
}

// An examination is one run of the doctor. It touches no path itself: see [examination.delegate].
type examination struct {
	// placing are the flags that give a part the doctor's own folder.
	placing []string
}

// Examine runs all checks, in the folder that -C names if dir is not nil.
// It reports each finding at once, since the next check may take its time.
func Examine(ctx context.Context, dir *string, report func([]Diagnosis) error) error {
	var e examination
	here, _ := unix.Getwd() // unlike os.Getwd, it asks no mount
	if dir != nil {
		e.placing, here = []string{"-C", *dir}, disk.Absolute(here, *dir)
	}
	tell := func(found []Diagnosis, err error) error {
		if err != nil {
			return err
		}
		return report(found)
	}
	if err := tell(e.delegate(ctx, machinePart)); err != nil {
		return err
	}
	found, place, err := e.examineMounts(ctx, mounts.Above(here))
	if err := tell(found, err); err != nil {
		return err
	}
	if err := tell(e.delegate(ctx, place)); err != nil {
		return err
	}
	return tell(e.delegate(ctx, trialPart))
}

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
