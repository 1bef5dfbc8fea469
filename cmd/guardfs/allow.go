package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/internal/audit"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/journal/rulings"
)

func allowVerb() *cli.Command {
	return &cli.Command{
		Name: "allow", Usage: "let one refused command pass, once, within 10 minutes", ArgsUsage: "ID",
		Description: "The refusal gives the ID. This is for the person, in a terminal of their own.\n\nExample: guardfs allow 12",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, allow),
	}
}

type grantJSON struct {
	ID      uint64    `json:"id"`
	Command string    `json:"command"`
	Cwd     string    `json:"cwd"`
	Until   time.Time `json:"until"`
}

func allow(in *invocation) error {
	in.workspace = workspace.FindAny(in.dir)
	if err := in.personOnly(); err != nil {
		return err
	}
	id, err := strconv.ParseUint(in.Args().First(), 10, 63)
	if err != nil {
		return usageError(in.Context, errors.New("give the number that the refusal named"))
	}
	var refusal rulings.Ruling
	j, err := workspace.OpenRecords(in.workspace, false, false, notify)
	if err == nil {
		defer j.Close()
		refusal, err = j.Ruling(id)
	}
	switch {
	case errors.Is(err, journal.ErrNoStore) || errors.Is(err, journal.ErrNotFound) || err == nil && refusal.Digest == "":
		return fmt.Errorf("there is no refusal %d here; run this in the folder that the refusal named", id)
	case err != nil:
		return err
	case refusal.Granted != nil || time.Since(refusal.Time.Time()) > audit.RefusalLife:
		return fmt.Errorf("refusal %d is over a day old, or was let pass before; have the command sent again, for a new number", id)
	case isAsker(refusal):
		err = service.ErrGuarded
	default:
		err = j.Grant(id)
	}
	if errors.Is(err, service.ErrGuarded) {
		return exit{exitBlocked, errors.New("allow is for the person, and an agent cannot grant it to itself; run it in a terminal of your own")}
	} else if err != nil {
		return err
	}
	if in.wantsJSON() {
		return in.out.JSON(grantJSON{id, refusal.Call.Command, refusal.Dir, time.Now().Add(rulings.GrantLife)})
	}
	_, err = fmt.Fprintf(in.out, "this may now run once, within %.0f minutes, in %s:\n  %s\nit was refused because %s\n",
		rulings.GrantLife.Minutes(), text.Quote(refusal.Dir), text.Printable(refusal.Call.Command), text.Printable(refusal.Reason))
	return err
}

// isAsker reports whether this process works for the agent that was refused. A sandbox hides the
// agent's process, but its commands still inherit the id of its session, or at least its name.
func isAsker(refusal rulings.Ruling) bool {
	return service.DescendsFrom(refusal.Asker) || slices.ContainsFunc(os.Environ(), func(setting string) bool { return isInherited(setting, refusal.Call) })
}

// isInherited reports whether a NAME=VALUE of an environment shows it to come from the agent that made a call.
func isInherited(setting string, call rulings.Call) bool {
	marker := map[string]string{"gemini": "GEMINI_CLI", "opencode": "OPENCODE", "cursor": "CURSOR_AGENT"}[call.Agent]
	name, value, _ := strings.Cut(setting, "=")
	return value != "" && (name == marker || strings.HasSuffix(name, "_SESSION_ID") && value == call.Conversation)
}
