package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/doctor"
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
		Action: examine,
	}
}

func examine(c *cli.Context) error {
	mounts.Watchdog.Pause() // a frozen mount is one of its findings
	if c.IsSet("part") {
		return examinePart(c)
	}
	if err := usage.AtMost(c, 0); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	var dir *string
	if c.IsSet("C") {
		dir = new(c.String("C"))
	}
	in, tally := &invocation{Context: c, out: c.App.Writer.(*render.Output)}, map[doctor.Status]int{}
	err := doctor.Examine(ctx, dir, func(found []doctor.Diagnosis) error {
		for _, d := range found {
			tally[d.Status]++
		}
		return in.report().Diagnoses(found)
	})
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted; run `guardfs doctor` again for the rest of the checks")
	case err != nil:
		return err
	case tally[doctor.Failed] > 0:
		return exit{exitConflict, fmt.Errorf("%s failed; apply the fixes from the top, and run `%s` again", text.Count(tally[doctor.Failed], "check"), in.place().Again("doctor"))}
	case !in.Bool("json"):
		warnings := tally[doctor.Warning]
		fmt.Fprintf(in.out, "\nguardfs works here%s.\n", text.Either(warnings > 0, ", with "+text.Count(warnings, "warning"), ""))
	}
	return nil
}

// examinePart is what the process of one of the doctor's parts does. It prints one JSON array.
func examinePart(c *cli.Context) error {
	answer := json.NewEncoder(c.App.Writer).Encode
	if c.String("part") == doctor.WorkspacePart {
		return placed(0, func(in *invocation) error { return answer(doctor.ExamineWorkspace(in.dir, in.place().Again(""))) })(c)
	}
	found, known := doctor.ExaminePart(c.Context, c.String("part"), c.Args().First(), os.Stdin)
	if !known {
		return usage.Error(c, errors.New("--part is for the doctor's own use"))
	}
	return answer(found)
}
