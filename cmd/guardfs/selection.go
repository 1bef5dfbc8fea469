package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

func sinceFlag() cli.Flag {
	return &cli.StringFlag{Name: "since", Usage: "every step after `POINT`: a checkpoint, a step (itself included) or a time such as 10m"}
}

func sessionFlag() cli.Flag {
	return &cli.StringFlag{Name: "session", Usage: "every step of the session `ID`, or last"}
}

// selection reads those two flags. If they clash with each other or with a step, advice ends the complaint.
func (in *invocation) selection(namesStep bool, advice string) (restore.Selection, error) {
	selection := restore.Selection{Since: in.String("since"), Session: in.String("session")}
	if err := usage.NonEmpty(in.Context, "since", "session"); err != nil {
		return selection, err
	}
	if in.IsSet("since") && in.IsSet("session") || namesStep && selection != (restore.Selection{}) {
		return selection, usage.Error(in.Context, errors.New("give one of STEP, --since and --session"+advice))
	}
	return selection, nil
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func parseStep(written string) (journal.StepID, error) {
	number, err := strconv.ParseUint(written, 10, 63)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%s is not a step's number; `guardfs log` lists the steps, and `guardfs restore` takes paths", text.Quote(written))
	}
	return journal.StepID(number), nil
}
