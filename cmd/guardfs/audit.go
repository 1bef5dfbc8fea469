package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
)

func auditVerb() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "list every verdict, gate result, override, restore and expiry, oldest first",
		Description: "Example: guardfs audit --decision block --since 1d",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "session", Usage: "only the session `ID`, or last"},
			&cli.StringSliceFlag{Name: "decision", Usage: "only this `DECISION`: allow, preserve, ask or block"},
			&cli.StringFlag{Name: "since", Usage: "only from `TIME` on, such as 10m or 2026-01-31"},
			&cli.StringFlag{Name: "until", Usage: "only before `TIME`"},
			&cli.BoolFlag{Name: "strays", Usage: "replay a session against its task policy, and list what strayed from it"},
			&cli.BoolFlag{Name: "commands", Usage: "print the commands that passed, as a benign.json for `guardfs eval`"},
			jsonFlag(),
		},
		Action: placed(0, audit),
	}
}

// A sieve is the filters of the command line.
type sieve struct {
	session      journal.Session
	decisions    []string
	since, until time.Time
}

func (in *invocation) sieve() (s sieve, err error) {
	if err := nonEmpty(in.Context, "session", "since", "until"); err != nil {
		return s, err
	}
	for flag, moment := range map[string]*time.Time{"since": &s.since, "until": &s.until} {
		var ok bool
		if *moment, ok = restore.ParseMoment(in.String(flag)); !ok && in.IsSet(flag) {
			return s, usageError(in.Context, fmt.Errorf("--%s takes an age such as 10m or 2d, or a time such as '2026-01-31 14:00'", flag))
		}
	}
	for _, decision := range in.StringSlice("decision") {
		if decision = strings.ToLower(decision); !slices.Contains([]policy.Decision{policy.Allow, policy.Preserve, policy.Ask, policy.Block}, policy.Decision(decision)) {
			return s, usageError(in.Context, fmt.Errorf("%s is not a decision: choose from allow, preserve, ask and block", text.Quote(decision)))
		}
		s.decisions = append(s.decisions, decision)
	}
	return s, nil
}

func (s sieve) passes(e entry) bool {
	return (s.session.ID == "" || s.session.ID == e.Session || s.session.ID == e.AgentSession) &&
		(s.decisions == nil || slices.Contains(s.decisions, string(e.Decision))) &&
		!e.Time.Before(s.since) && (s.until.IsZero() || e.Time.Before(s.until))
}

func audit(in *invocation) error {
	s, err := in.sieve()
	if err != nil {
		return err
	}
	if in.Bool("strays") && in.Bool("commands") {
		return usageError(in.Context, errors.New("give one of --strays and --commands"))
	}
	var t trail
	err = in.withTrail(func(j journal.Journal) (err error) {
		if in.IsSet("session") || in.Bool("strays") {
			if s.session, err = restore.FindSession(j, cmp.Or(in.String("session"), "last")); err != nil {
				return err
			}
		}
		if t, err = readTrail(j, s.since); err == nil && in.Bool("strays") {
			return in.listStrays(t, s)
		}
		return err
	})
	switch {
	case err != nil && (!errors.Is(err, journal.ErrNoStore) || in.IsSet("session") || in.Bool("strays")):
		return err
	case in.Bool("strays"):
		return nil
	case in.Bool("commands"):
		return in.exportCommands(t, s)
	}
	entries := slices.DeleteFunc(t.entries(), func(e entry) bool { return !s.passes(e) })
	if len(entries) == 0 && !in.wantsJSON() {
		notify("no decisions like that are on record")
	}
	for _, e := range entries {
		if !in.wantsJSON() {
			fmt.Fprintf(in.out, "%-8s %s  %-4s %-8s %-8s %-8s %s  %s\n", e.ID, text.When(e.Time), text.Printable(cmp.Or(e.Session, "-")), text.Printable(e.Caller), e.Kind,
				e.Decision, text.Printable(strings.TrimSpace(string(e.Code)+" "+e.Rule)), text.OneLine(e.Command))
		} else if err := in.out.JSON(e); err != nil {
			return err
		}
	}
	return nil
}

// exportCommands leaves out what was stopped or overridden, and what was stored only in part.
func (in *invocation) exportCommands(t trail, s sieve) error {
	type fixtureCase struct {
		Label   string `json:"label"`
		Command string `json:"command"`
		Class   string `json:"class"`
	}
	seen, separator := map[string]bool{}, "[\n"
	for _, r := range t.rulings {
		entries := entriesOfRuling(r, nil)
		command := r.Call.Command
		if r.Decision.Stops() || r.Overrides != 0 || r.Code == policy.PurgedByPerson || len(r.Edits) > 0 || !journal.IsWhole(command) || seen[command] || !s.passes(entries[len(entries)-1]) {
			continue
		}
		seen[command] = true
		// The fixture is judged from the workspace's root.
		if below, inside := in.inWorkspace(r.Dir); in.workspace != "" && inside && below != "" {
			command = "cd " + text.Quote("./"+below) + " || exit\n" + command
		}
		fmt.Fprint(in.out, separator)
		if err := in.out.JSON(fixtureCase{fmt.Sprint("ruling ", r.ID), command, r.Call.Agent}); err != nil {
			return err
		}
		separator = ","
	}
	_, err := fmt.Fprintln(in.out, text.Either(len(seen) == 0, "[]", "]"))
	return err
}
