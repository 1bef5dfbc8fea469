package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/audit"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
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
		Action: placed(0, printAudit),
	}
}

func explainVerb() *cli.Command {
	return &cli.Command{
		Name: "explain", Usage: "tell one decision's story: its checks, any override, and the step that followed", ArgsUsage: "ID",
		Description: "`guardfs audit` lists the ids.\n\nExample: guardfs explain 12",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      placed(1, explain),
	}
}

func (in *invocation) auditFilter() (f audit.Filter, err error) {
	if err := usage.NonEmpty(in.Context, "session", "since", "until"); err != nil {
		return f, err
	}
	for flag, moment := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		var ok bool
		if *moment, ok = restore.ParseMoment(in.String(flag)); !ok && in.IsSet(flag) {
			return f, in.misuse("--%s takes an age such as 10m or 2d, or a time such as '2026-01-31 14:00'", flag)
		}
	}
	for _, word := range in.StringSlice("decision") {
		decision := policy.Decision(strings.ToLower(word))
		if !slices.Contains([]policy.Decision{policy.Allow, policy.Preserve, policy.Ask, policy.Block}, decision) {
			return f, in.misuse("%s is not a decision: choose from allow, preserve, ask and block", text.Quote(string(decision)))
		}
		f.Decisions = append(f.Decisions, decision)
	}
	return f, nil
}

func printAudit(in *invocation) error {
	filter, err := in.auditFilter()
	if err != nil {
		return err
	}
	if in.Bool("strays") && in.Bool("commands") {
		return in.misuse("give one of --strays and --commands")
	}
	session := in.String("session")
	if in.Bool("strays") {
		session = cmp.Or(session, "last")
	}
	trail, err := audit.Read(in.ctx, workspace.FindAny(in.dir), session, filter, notify)
	switch {
	case err != nil:
		return err
	case in.Bool("strays"):
		replay, err := trail.Replay()
		if err != nil {
			return err
		}
		return in.report().Strays(replay, trail.Session.ID)
	case in.Bool("commands"):
		return in.report().Fixtures(trail.Fixtures())
	}
	return in.report().Trail(trail.Entries())
}

func explain(in *invocation) error {
	id := in.Args().First()
	if _, err := strconv.ParseUint(strings.TrimPrefix(id, audit.StepPrefix), 10, 63); err != nil {
		return in.misuse("give an id from `guardfs audit`, such as 12 or step-3")
	}
	in.workspace = workspace.FindAny(in.dir)
	trail, err := audit.Read(in.ctx, in.workspace, "", audit.Filter{}, notify)
	if err != nil {
		return err
	}
	story, found := trail.Story(id)
	if !found {
		return fmt.Errorf("no decision %s is on record here; `guardfs audit` lists them", id)
	}
	return in.report().Story(story)
}
