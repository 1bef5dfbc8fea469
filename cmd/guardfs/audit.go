package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/intercept/eval"
	"guardfs/internal/audit"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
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
		return in.printStrays(trail)
	case in.Bool("commands"):
		return in.printFixtures(trail.Fixtures())
	}
	entries := trail.Entries()
	if len(entries) == 0 && !in.wantsJSON() {
		notify("no decisions like that are on record")
	}
	return printEach(in, entries, func(e audit.Entry) {
		fmt.Fprintf(in.out, "%-8s %s  %-4s %-8s %-8s %-8s %s  %s\n", e.ID, text.When(e.Time), text.Printable(cmp.Or(e.Session, "-")), text.Printable(e.Caller), e.Kind,
			e.Decision, text.Printable(strings.TrimSpace(string(e.Code)+" "+e.Rule)), text.OneLine(e.Command))
	})
}

func (in *invocation) printStrays(trail *audit.Trail) error {
	replay, err := trail.Replay()
	if err != nil {
		return err
	}
	if !in.wantsJSON() {
		notify(fmt.Sprintf("%s in %s of session %s, against %s", text.Count(len(replay.Strays), "stray"), text.Count(replay.Commands, "command"), trail.Session.ID,
			text.Either(replay.HadTask, "its task policy", "the empty task policy, since it had none")))
	}
	return printEach(in, replay.Strays, func(s audit.Stray) {
		fmt.Fprintf(in.out, "%-8s %-13s %-7s %s  %s%s\n", s.ID, s.Kind, text.Either(s.Stopped, "stopped", "ran"), s.Code, text.OneLine(cmp.Or(s.Part, s.Command)), aside(text.Printable(s.Path)))
	})
}

// aside is a note in brackets at the end of a line, if there is one.
func aside(note string) string { return text.Either(note == "", "", "  ("+note+")") }

// printFixtures prints a JSON array with one element on each line.
func (in *invocation) printFixtures(fixtures []eval.Case) error {
	for i, fixture := range fixtures {
		fmt.Fprint(in.out, text.Either(i == 0, "[\n", ","))
		if err := in.out.JSON(fixture); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(in.out, text.Either(len(fixtures) == 0, "[]", "]"))
	return err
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
	if in.wantsJSON() {
		return in.out.JSON(struct {
			audit.Story
			Followed []render.StepJSON `json:"followed"`
		}{story, render.Each(story.Followed, func(step journal.Step) render.StepJSON { return render.StepToJSON(step, *step.Summary) })})
	}
	in.printStory(story)
	return nil
}

func (in *invocation) printStory(s audit.Story) {
	fmt.Fprintf(in.out, "%-9s %s\n", "command", text.Printable(s.Command))
	from := cmp.Or(s.Caller, "an unknown caller")
	if s.Session != "" {
		from += ", in session " + s.Session
	}
	if s.Cwd != "" {
		from += ", in " + text.Quote(s.Cwd)
	}
	fmt.Fprintf(in.out, "%-9s %s\n\n", "from", text.Printable(from))
	for _, e := range s.Events {
		fmt.Fprintf(in.out, "%s  %-8s %-8s %s\n", text.When(e.Time), e.ID, e.Kind, text.Printable(describeEntry(e)))
	}
	for _, step := range s.Followed {
		fmt.Fprintf(in.out, "\nstep %d, which is %s: %s\n", step.ID, step.State, text.OneLine(step.Command))
		in.out.Summary(in.place(), "  ", *step.Summary)
	}
	if len(s.Followed) == 0 && !strings.HasPrefix(s.ID, audit.StepPrefix) {
		fmt.Fprintln(in.out, "\nno step followed: nothing in the workspace is known to have changed")
	}
}

func describeEntry(e audit.Entry) string {
	switch e.Kind {
	case audit.KindGate:
		outcome := text.Count(e.Findings, "finding")
		if e.TimedOut {
			outcome = "failed: it timed out"
		} else if e.Failed {
			outcome = fmt.Sprintf("failed, with exit %d", e.Exit)
		}
		return fmt.Sprintf("%s %s: %s: %s, in %d ms", e.Decision, e.Code, text.Quote(e.Checker), outcome, e.Millis)
	case audit.KindOverride:
		return string(e.Code) + ": the person let it pass once"
	case audit.KindRestore:
		return e.Command
	}
	line := fmt.Sprintf("%s %s", e.Decision, e.Code)
	if e.Rule != "" {
		line += " by the rule " + e.Rule
	}
	if e.Reason != "" {
		line += ": " + e.Reason
	}
	return line
}
