package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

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
	report, err := render.WithUpkeepProgress(in.Context.Context, w, w.Check, in.Bool("repair"))
	if w.Mounted && in.Bool("repair") && err != nil {
		return fmt.Errorf("%w; `guardfs unmount`, and run this again", err)
	}
	if err != nil {
		return err
	}
	open := 0
	for _, finding := range report.Findings {
		if !finding.Repaired {
			open++
		}
	}
	if in.wantsJSON() {
		err = in.out.JSON(struct {
			Steps      int           `json:"steps"`
			Versions   int           `json:"versions"`
			Rebuilt    bool          `json:"rebuilt"`
			Incomplete int           `json:"incomplete_steps"`
			Findings   []findingJSON `json:"findings"`
		}{report.Steps, report.Versions, report.Rebuilt, report.Incomplete, convert(report.Findings, func(f journal.Finding) findingJSON {
			return findingJSON{f.Problem, f.Step, render.PathToJSON(f.Path), f.Repaired}
		})})
	} else {
		in.printFindings(report)
	}
	switch {
	case err != nil || open == 0:
		return err
	case in.Bool("repair"):
		return fmt.Errorf("%s left that only you can judge; do as its line says, and run this again", text.Count(open, "problem"))
	}
	return fmt.Errorf("found %s; `%s` mends what can be mended", text.Count(open, "problem"), in.again("fsck --repair"))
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
