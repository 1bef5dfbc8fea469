package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
)

func doctorVerb() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check that guardfs can work here, and say how to fix what cannot",
		Description: "It ends with a real delete and restore in a scratch folder, and changes nothing else.\n" +
			"It exits 3 if a check fails. Warnings, and what is only optional, leave the exit code 0.\n\n" +
			"Example: guardfs doctor",
		Flags:  []cli.Flag{jsonFlag(), &cli.StringFlag{Name: "part", Hidden: true}},
		Action: doctor,
	}
}

// A health is how a check came out.
type health string

const (
	healthy   health = "ok"
	optional  health = "optional" // only a feature that few need is missing
	doubtful  health = "warning"  // guardfs works, but may not guard all that it should
	unhealthy health = "failed"
	skipped   health = "skipped"
)

var healthColours = map[health]render.Colour{healthy: render.Green, optional: render.Cyan, doubtful: render.Yellow, unhealthy: render.Red, skipped: render.Faint}

// A diagnosis is the outcome of one check. Its subject is the folder or the agent that it concerns.
type diagnosis struct {
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Status  health `json:"status"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

func (d diagnosis) is(status health, format string, args ...any) diagnosis {
	d.Status, d.Detail = status, fmt.Sprintf(format, args...)
	return d
}

func (d diagnosis) fixedBy(format string, args ...any) diagnosis {
	d.Fix = fmt.Sprintf(format, args...)
	return d
}

// because takes an error of the usual form: what is wrong, a semicolon, and what to do.
func (d diagnosis) because(status health, err error) diagnosis {
	d.Status = status
	d.Detail, d.Fix, _ = strings.Cut(err.Error(), "; ")
	return d
}

// An examination is one run of the doctor. It touches no path itself: see [examination.delegate].
type examination struct {
	*invocation
	interrupted context.Context
	painter     render.Painter
	tally       map[health]int
}

func doctor(c *cli.Context) error {
	mounts.Watchdog.Pause() // a frozen mount is one of its findings
	if c.IsSet("part") {
		return examinePart(c)
	}
	if err := atMost(c, 0); err != nil {
		return err
	}
	interrupted, stop := signal.NotifyContext(c.Context, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	e := &examination{
		invocation:  &invocation{Context: c, out: c.App.Writer.(*render.Output)},
		interrupted: interrupted, painter: render.PainterFor(os.Stdout), tally: map[health]int{},
	}
	err := e.examine()
	if interrupted.Err() != nil {
		return errors.New("interrupted; run `guardfs doctor` again for the rest of the checks")
	}
	if err != nil {
		return err
	}
	return e.conclude()
}

func (e *examination) examine() error {
	if err := e.report(e.delegate(machinePart)); err != nil {
		return err
	}
	here := e.String("C")
	if !filepath.IsAbs(here) {
		dir, _ := unix.Getwd() // unlike os.Getwd, it asks no mount
		here = filepath.Join(dir, here)
	}
	mounts, reachable, err := e.examineMounts(mounts.Above(filepath.Clean(here)))
	if err := e.report(mounts, err); err != nil {
		return err
	}
	place := workspacePart
	if !reachable {
		place = unreachablePart
	}
	if err := e.report(e.delegate(place)); err != nil {
		return err
	}
	return e.report(e.delegate(trialPart))
}

// report prints at once, since the next check may take its time.
func (e *examination) report(found []diagnosis, err error) error {
	if err != nil {
		return err
	}
	for _, d := range found {
		if e.tally[d.Status]++; e.wantsJSON() {
			err = errors.Join(err, e.out.JSON(d))
			continue
		}
		status := e.painter.Paint(healthColours[d.Status], fmt.Sprintf("%-8s", d.Status))
		fmt.Fprintf(e.out, "%s  %-11s  %s\n", status, d.Check, text.Printable(d.Detail))
		if d.Fix != "" {
			fmt.Fprintf(e.out, "%22s %s %s\n", "", e.painter.Paint(render.Bold, "fix:"), text.Printable(d.Fix))
		}
	}
	return errors.Join(err, e.out.Flush())
}

func (e *examination) conclude() error {
	if e.tally[unhealthy] > 0 {
		return exit{exitConflict, fmt.Errorf("%s failed; apply the fixes from the top, and run `%s` again", text.Count(e.tally[unhealthy], "check"), e.again("doctor"))}
	}
	if e.wantsJSON() {
		return nil
	}
	verdict := "guardfs works here"
	if e.tally[doubtful] > 0 {
		verdict += ", with " + text.Count(e.tally[doubtful], "warning")
	}
	fmt.Fprintf(e.out, "\n%s.\n", verdict)
	return nil
}
