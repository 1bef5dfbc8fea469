package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/restore"
)

func gcVerb() *cli.Command {
	return &cli.Command{
		Name: "gc", Usage: "expire the steps that are past the retention limits, as a mount does by itself",
		Description: "Example: guardfs gc --older-than 7d --dry-run",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Usage: "expire steps older than `AGE` (7d, 2h, 0s), in place of the configured age"},
			dryRunFlag(), jsonFlag(),
		},
		Action: action(0, gc),
	}
}

type reclaimedJSON struct {
	DryRun          bool  `json:"dry_run"`
	Steps           int   `json:"steps"`
	Versions        int   `json:"versions,omitempty"`
	Bytes           int64 `json:"bytes"`
	QuarantineBytes int64 `json:"quarantine_bytes"`
}

func (in *invocation) reclaimedToJSON(r journal.Reclaimed) reclaimedJSON {
	return reclaimedJSON{in.Bool("dry-run"), r.Steps, r.Versions, r.Bytes, r.Held}
}

func gc(in *invocation) error {
	age, valid := restore.ParseAge(in.String("older-than"))
	if in.IsSet("older-than") && !valid {
		return in.misuse("%s is not an age such as 7d or 2h", text.Quote(in.String("older-than")))
	}
	if in.IsSet("older-than") && age < journal.RetentionFloor && !in.Bool("dry-run") {
		if err := in.personOnly(); err != nil {
			return err
		}
	}
	return in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error {
		effective, err := w.Policy()
		if err != nil {
			return err
		}
		request := journal.ExpireBy(effective.Retention)
		if request.DryRun = in.Bool("dry-run"); in.IsSet("older-than") {
			request.MaxAge = age
		}
		reclaimed, err := render.WithUpkeepProgress(in.ctx, w, w.Expire, request)
		if err != nil {
			return err
		}
		if reclaimed.PinnedBy != "" {
			name := text.Quote(reclaimed.PinnedBy)
			notify(fmt.Sprintf("checkpoint %s holds on to the steps after it; `%s` lets them go", name, in.place().Again("checkpoint --delete %s", name)))
		}
		for _, warning := range workspace.SpaceWarnings(journal.Usage{Bytes: reclaimed.Held, Free: workspace.LowSpace}, effective) {
			notify(warning)
		}
		format := "expired %s and freed %s; the quarantine holds %s"
		if request.DryRun {
			format = "would expire %s and free %s, leaving %s in the quarantine"
		}
		expired := text.Count(reclaimed.Steps, "step")
		if reclaimed.Versions > 0 {
			expired += " and " + text.Count(reclaimed.Versions, "version") + " from caches,"
		}
		return in.answer(in.reclaimedToJSON(reclaimed), format, expired, text.Size(reclaimed.Bytes), text.Size(reclaimed.Held))
	})
}

func purgeVerb() *cli.Command {
	return &cli.Command{
		Name: "purge", Usage: "destroy every kept version of some paths, for good", ArgsUsage: "PATH...",
		Description: "The files in the workspace are not touched.\n\nExample: guardfs purge .env",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "everything in the quarantine"},
			&cli.BoolFlag{Name: "yes", Usage: "do not ask"},
			dryRunFlag(), jsonFlag(),
		},
		Action: action(-1, purge),
	}
}

func purge(in *invocation) error {
	if in.Bool("all") == in.Args().Present() {
		return in.misuse("name the paths to purge, or pass --all")
	}
	if err := in.personOnly(); err != nil {
		return err
	}
	request := journal.PurgeRequest{All: in.Bool("all"), DryRun: in.Bool("dry-run") || !in.Bool("yes")}
	var reclaimed journal.Reclaimed
	send := func(w *workspace.Workspace) (err error) {
		if request.Paths, err = in.resolvePaths(w, in.Args().Slice()); err != nil {
			return err
		}
		purge := func(ctx context.Context, request journal.PurgeRequest) (journal.Reclaimed, error) {
			return w.PurgeKept(ctx, request, in.Bool("dry-run"))
		}
		reclaimed, err = render.WithUpkeepProgress(in.ctx, w, purge, request)
		return in.report().Advise(err)
	}
	// The store is not held while the person thinks.
	if err := in.withWorkspace(journal.Options{}, send); err != nil {
		return err
	}
	if request.DryRun && !in.Bool("dry-run") {
		if err := confirm("destroy " + in.describePurge(reclaimed) + " for good"); err != nil {
			return err
		}
		request.DryRun = false
		if err := in.withWorkspace(journal.Options{}, send); err != nil {
			return err
		}
	}
	return in.answer(in.reclaimedToJSON(reclaimed), "%s %s", text.Either(request.DryRun, "would destroy", "destroyed"), in.describePurge(reclaimed))
}

func (in *invocation) describePurge(r journal.Reclaimed) string {
	if in.Bool("all") {
		return fmt.Sprintf("all that %s kept (%s)", text.Count(r.Steps, "step"), text.Size(r.Bytes))
	}
	what := fmt.Sprintf("%s (%s)", text.Count(r.Versions, "version"), text.Size(r.Bytes))
	if len(r.Paths) > 0 {
		what += ", among them of " + strings.Join(render.Each(r.Paths, in.place().Path), ", ")
	}
	if r.Commands > 0 {
		what += fmt.Sprintf(", and %s that wrote there", text.Count(r.Commands, "command line"))
	}
	return what
}

func confirm(what string) error {
	if !render.IsTerminal(os.Stdin) {
		return exit{exitConflict, fmt.Errorf("this would %s; pass --yes to go ahead", what)}
	}
	defer interrupts.pause()()
	fmt.Fprintf(os.Stderr, "%s? [y/N] ", what)
	if answer, _ := bufio.NewReader(os.Stdin).ReadString('\n'); !isYes(answer) {
		return exit{exitConflict, errors.New("nothing was purged; to go ahead, run it again and answer y")}
	}
	return nil
}

func fsckVerb() *cli.Command {
	return &cli.Command{
		Name: "fsck", Usage: "check the journal against the kept files, both ways",
		Description: "Example: guardfs fsck --repair",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "repair", Usage: "adopt files that have no record, and rebuild a journal that is lost or damaged"},
			jsonFlag(),
		},
		Action: action(0, func(in *invocation) error {
			return in.withWorkspace(journal.Options{Rebuild: in.Bool("repair")}, in.fsck)
		}),
	}
}

var problemTexts = map[journal.Problem]struct{ found, repaired string }{
	journal.ProblemMissing:  {"its version is missing", "marked as lost"},
	journal.ProblemAltered:  {"its version is not as recorded", "recorded as it is now"},
	journal.ProblemOrphan:   {"its version has no record", "adopted"},
	journal.ProblemLeftover: {"purged versions are still there", "removed"},
	journal.ProblemStranger: {"is in the quarantine but is no version; move it out", ""},
}

type findingJSON struct {
	Problem journal.Problem `json:"problem"`
	Step    journal.StepID  `json:"step,omitempty"`
	render.PathJSON
	Repaired bool `json:"repaired"`
}

func (in *invocation) fsck(w *workspace.Workspace) error {
	report, err := render.WithUpkeepProgress(in.ctx, w, w.Check, in.Bool("repair"))
	if w.Mounted && in.Bool("repair") && err != nil {
		return fmt.Errorf("%w; `guardfs unmount`, and run this again", err)
	}
	if err != nil {
		return err
	}
	if in.wantsJSON() {
		err = in.out.JSON(struct {
			Steps      int           `json:"steps"`
			Versions   int           `json:"versions"`
			Rebuilt    bool          `json:"rebuilt"`
			Incomplete int           `json:"incomplete_steps"`
			Findings   []findingJSON `json:"findings"`
		}{report.Steps, report.Versions, report.Rebuilt, report.Incomplete, render.Each(report.Findings, func(f journal.Finding) findingJSON {
			return findingJSON{f.Problem, f.Step, render.PathToJSON(f.Path), f.Repaired}
		})})
	} else {
		in.printFindings(report)
	}
	open := len(slices.DeleteFunc(report.Findings, func(f journal.Finding) bool { return f.Repaired }))
	switch {
	case err != nil || open == 0:
		return err
	case in.Bool("repair"):
		return fmt.Errorf("%s left that only you can judge; do as its line says, and run this again", text.Count(open, "problem"))
	}
	return fmt.Errorf("found %s; `%s` mends what can be mended", text.Count(open, "problem"), in.place().Again("fsck --repair"))
}

func (in *invocation) printFindings(report journal.CheckReport) {
	if report.Rebuilt {
		fmt.Fprintln(in.out, "rebuilt the journal from its readable records and the quarantine: every kept file can be restored, but commands and checkpoints may be gone")
	}
	if report.Incomplete > 0 {
		fmt.Fprintf(in.out, "%s may be incomplete: %s\n", text.Count(report.Incomplete, "step"), render.WhatDamageCosts)
	}
	for _, finding := range report.Findings {
		problem := problemTexts[finding.Problem]
		switch {
		case finding.Problem == journal.ProblemStranger:
			fmt.Fprintf(in.out, "%s %s\n", text.Quote(finding.Path), problem.found)
		case finding.Repaired:
			fmt.Fprintf(in.out, "step %d, %s: %s: %s\n", finding.Step, in.place().Path(finding.Path), problem.found, problem.repaired)
		default:
			fmt.Fprintf(in.out, "step %d, %s: %s\n", finding.Step, in.place().Path(finding.Path), problem.found)
		}
	}
	fmt.Fprintf(in.out, "checked %s and %s: %s\n", text.Count(report.Steps, "step"), text.Count(report.Versions, "version"), text.Count(len(report.Findings), "problem"))
}
