// Package doctor checks that guardfs can work here, and says how to fix what cannot. [ReadOverview] is the short answer.
//
// [Examine] changes nothing but a scratch folder of its own, and always comes to an end:
// whatever touches a path runs in another process, which is left behind if it hangs.
package doctor

import (
	"context"
	"errors"
	"fmt"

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
