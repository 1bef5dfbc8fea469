package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

func diffVerb() *cli.Command {
	return &cli.Command{
		Name: "diff", Usage: "show what a step did to files, line by line; by default, the newest step", ArgsUsage: "[STEP] [PATH...]",
		Description: "Example: guardfs diff --since 10m src\n\n" +
			"With paths and no step, it shows the newest step that changed them.\n" +
			"In a pipe it prints a patch, which `git apply` takes at the workspace root.",
		Flags: []cli.Flag{
			sinceFlag(), sessionFlag(),
			&cli.BoolFlag{Name: "stat", Usage: "only count each file's changed lines"},
			&cli.BoolFlag{Name: "no-pager", Usage: "print straight to the terminal"},
			jsonFlag(),
		},
		Action: action(-1, showDiff),
	}
}

func showDiff(in *invocation) error {
	namesStep := isNumber(in.Args().First())
	selection, err := in.selection(namesStep, ", and write a file named 12 as ./12")
	args := in.Args().Slice()
	if err == nil && namesStep {
		selection.Step, err = parseStep(args[0])
		args = args[1:]
	}
	if since, isTime := restore.ParseMoment(selection.Since); isTime && since.After(time.Now()) {
		err = fmt.Errorf("%s is yet to come; name a time in the past, or an age such as 10m", text.Quote(selection.Since))
	}
	if err != nil {
		return err
	}
	var diff *restore.Diff
	err = in.withJournal(journal.Options{}, func(j journal.Journal) error {
		paths, err := in.knownPaths(j, args)
		if err != nil {
			return err
		}
		diff, err = restore.Compare(j, selection, paths)
		return err
	})
	if err != nil {
		return err
	}
	printer := &diffPrinter{invocation: in, forPerson: render.IsTerminal(os.Stdout) && !in.wantsJSON(), Painter: render.PainterFor(os.Stdout)}
	if printer.forPerson {
		err = in.page(func() error { return printer.print(diff) })
	} else {
		err = in.forImpatientReader(func() error { return printer.print(diff) })
	}
	if err != nil {
		return err
	}
	return printer.shortfall(diff)
}

// A diffPrinter prints for a person at a terminal, or else for git or a script.
type diffPrinter struct {
	*invocation
	render.Painter
	forPerson bool
	stat      []statRow
	// differing counts the files that differ or may, and remarked those about which standard error was to be told.
	differing, remarked int
	// leftOut counts the files whose changes are not shown.
	leftOut int
}

// shortfall keeps a part of a diff from passing for the whole.
func (p *diffPrinter) shortfall(diff *restore.Diff) error {
	var parts []string
	if steps := len(purgedSteps(diff)); steps > 0 {
		parts = append(parts, text.Count(steps, "step"))
	}
	if p.leftOut > 0 {
		parts = append(parts, "the changes to "+text.Count(p.leftOut, "path"))
	}
	if len(parts) == 0 {
		return p.doubtAbout(diff.Steps)
	}
	return exit{exitConflict, fmt.Errorf("this diff is incomplete: it lacks %s; `%s` lists what each step did", strings.Join(parts, " and "), p.again("log"))}
}

func purgedSteps(diff *restore.Diff) []journal.Step {
	return slices.DeleteFunc(slices.Clone(diff.Steps), func(step journal.Step) bool { return step.Expiry == nil })
}

// breather is how long the journal stays closed between batches. Whoever waits for it looks more often than this.
const breather = 25 * time.Millisecond

// mostRemarks is how many files standard error hears about.
const mostRemarks = 20

func (p *diffPrinter) print(diff *restore.Diff) error {
	if p.forPerson && len(diff.Steps) > 0 {
		fmt.Fprintln(p.out, p.Paint(render.Yellow, describeSteps(diff.Steps)))
	}
	remarks := p.remarksOnDiff(diff)
	for _, remark := range remarks {
		p.remark(remark)
	}
	for rest := diff.Pairs; len(rest) > 0; {
		batch, err := p.readBatch(rest, p.sizeLimit())
		if err != nil {
			return err
		}
		closed := time.Now()
		for _, file := range batch {
			if err := p.printFile(file.compare()); err != nil {
				return err
			}
		}
		if err := p.out.Flush(); err != nil {
			return err
		}
		if rest = rest[len(batch):]; len(rest) > 0 {
			time.Sleep(breather - time.Since(closed))
		}
	}
	if len(p.stat) > 0 {
		p.printStat()
	}
	if p.remarked > mostRemarks {
		p.remark(fmt.Sprintf("and %d more; --json lists them all", p.remarked-mostRemarks))
	}
	if len(diff.Steps) == 0 {
		p.remark("no step is on record there; `guardfs log` lists the steps")
	} else if p.differing == 0 && len(remarks) == 0 {
		p.remark(p.noDifference(diff.Steps[0].ID))
	}
	return nil
}

func (in *invocation) noDifference(step journal.StepID) string {
	return fmt.Sprintf("no file's content, name or mode differs; `%s` lists all that a step did", in.again("show %d", step))
}

func (p *diffPrinter) sizeLimit() int64 {
	if p.forPerson || p.Bool("stat") {
		return maxShown
	}
	return maxPatched
}

// remarksOnDiff says what a diff leaves out as a whole.
func (in *invocation) remarksOnDiff(diff *restore.Diff) (remarks []string) {
	if expired := purgedSteps(diff); len(expired) > 0 {
		remarks = append(remarks, "PURGED, so what changed there cannot be shown: "+describeSteps(expired))
	}
	if diff.InGit > 0 {
		remarks = append(remarks, "left out: "+text.Count(diff.InGit, "change")+" inside .git; `guardfs diff` shows them if a path names that folder")
	}
	if diff.InCaches > 0 {
		remarks = append(remarks, "left out: "+text.Count(diff.InCaches, "change")+" by a tool in its cache; `guardfs diff` shows them if a path names that folder")
	}
	return remarks
}

// remark keeps what is no part of a patch out of a pipe.
func (p *diffPrinter) remark(written string) {
	if p.forPerson {
		fmt.Fprintln(p.out, p.Paint(render.Yellow, text.Printable(written)))
		return
	}
	_ = p.out.Flush() // so that the two streams stay in order; the next write reports a failure
	notify(written)
}

func (p *diffPrinter) printFile(file fileDiff) error {
	if file.unchanged() {
		return nil
	}
	// A person and a count get the size of a big file, as they do of a binary one. A patch gets nothing.
	if p.differing++; file.missing != "" || file.exceeds == maxPatched {
		p.leftOut++
	}
	switch {
	case p.wantsJSON():
		return p.out.JSON(fileDiffToJSON(file, !p.Bool("stat")))
	case p.Bool("stat"):
		p.stat = append(p.stat, p.statRowOf(file))
	case p.forPerson:
		for line := range p.linesForPerson(file) {
			if _, err := fmt.Fprintln(p.out, p.Paint(lineColours[line.Kind], line.Text)); err != nil {
				return err
			}
		}
		return nil
	case file.inPatch():
		if _, err := p.out.Write(file.patch.Bytes()); err != nil {
			return err
		}
	}
	if notes := file.notes(); len(notes) > 0 && (!p.Bool("stat") || file.missing != "" || file.Mixed) {
		if p.remarked++; p.remarked <= mostRemarks {
			p.remark(p.showPair(file.Pair) + ": " + strings.Join(notes, "; "))
		}
	}
	return nil
}
