package main

import (
	"fmt"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

// Asked for nothing in particular, `log --deleted` stops after so many steps or files.
const (
	mostDeletingSteps = 20
	mostDeletedFiles  = 20_000
)

// A deletedLister lists deleted files under the steps that deleted them.
type deletedLister struct {
	*lister
	folds bool
	run   versionRun
	steps int
	// replaced holds the paths that other files have taken.
	replaced map[string]bool
	newest   restore.Deletion
	// newestFolded means that the newest file was not named, but only counted.
	newestFolded bool
}

func (l *lister) deleted(query journal.HistoryQuery) error {
	d := deletedLister{lister: l, folds: query.Pattern == "" && l.mayFold(), replaced: map[string]bool{}}
	brief, cutShort := d.folds && !l.Args().Present(), false
	if query.Limit = l.expected(); brief {
		query.Limit = 2 * mostDeletingSteps
	}
	l.beginSearch()
	for deletion, err := range restore.Deletions(l.journal, query) {
		if err != nil {
			return err
		}
		if l.full() {
			break
		}
		if !l.wants(deletion.Step) {
			continue
		}
		if cutShort = brief && (l.listed == mostDeletedFiles || d.steps == mostDeletingSteps && !d.run.continuesWith(deletion.Step)); cutShort {
			break
		}
		if err := d.add(deletion); err != nil {
			return err
		}
	}
	d.printRun()
	switch {
	case l.listed == 0 && !l.full():
		return l.explainNothingDeleted(query)
	case l.listed == 0 || l.wantsJSON():
		return nil
	case cutShort:
		fmt.Fprintf(l.out, "these are the newest %s; for the rest, add a 'PATTERN' or --all\n", text.Count(int(l.listed), "file"))
	case l.folded:
		fmt.Fprintln(l.out, "to list every file, add a 'PATTERN' or --all")
	}
	return d.printWayBack(query)
}

func (d *deletedLister) add(deletion restore.Deletion) error {
	if d.listed++; d.wantsJSON() {
		return d.printVersionJSON(deletion.Step, versionOf(deletion.Version))
	}
	if d.listed == 1 {
		d.newest = deletion
	}
	if !d.run.continuesWith(deletion.Step) {
		d.printRun()
		d.run = versionRun{step: deletion.Step}
		d.steps++
		d.beginSearch()
	}
	if deletion.Replaced {
		d.replaced[deletion.Path] = true
	}
	d.gather(&d.run, versionOf(deletion.Version))
	return nil
}

func (d *deletedLister) printRun() {
	if d.endProgress(); len(d.run.versions) == 0 {
		return
	}
	d.printStep(d.run.step, true)
	if d.folds && len(d.run.versions) > render.MostUnfolded {
		d.out.Summary(d.place(), underStep, d.run.summary())
		d.folded, d.newestFolded = true, d.newestFolded || d.steps == 1
		return
	}
	for _, v := range d.run.versions {
		note := ""
		if d.replaced[v.Path] {
			note = "  (another file is there now)"
		}
		fmt.Fprintf(d.out, "%s%9s  %s%s\n", underStep, text.Size(v.Size), d.place().Path(v.Path), note)
	}
}

// printWayBack gives the command that restores what is at the top of the list.
func (d *deletedLister) printWayBack(query journal.HistoryQuery) error {
	change := d.newest.Change
	moved := change.Op != journal.OpDelete
	if d.newestFolded && (!moved || query.Path != "") {
		command := d.again("restore --step %d", change.Step)
		if query.Path != "" {
			command += " " + d.place().Path(query.Path)
		}
		fmt.Fprintf(d.out, "to bring back what step %d took: %s\n", change.Step, command)
		return nil
	}
	command := d.again("restore %s", d.place().Path(d.newest.Path))
	for newest, err := range restore.Versions(d.journal, journal.HistoryQuery{Path: d.newest.Path, Limit: 2}) {
		if err != nil {
			return err
		}
		if newest.Effect == journal.Altered {
			continue
		}
		if newest.Change.Seq != change.Seq {
			command += fmt.Sprintf(" --version %d", change.Seq)
		}
		break
	}
	if d.newest.Replaced {
		command += " --force"
	}
	what := "it"
	if d.listed > 1 {
		what = "the first"
	}
	fmt.Fprintf(d.out, "to bring %s back: %s\n", what, command)
	return nil
}

func (l *lister) explainNothingDeleted(query journal.HistoryQuery) error {
	if !l.Args().Present() {
		if !l.wantsJSON() {
			notify(fmt.Sprintf("no deleted file is left to restore; `%s` also shows what was overwritten or moved", l.again("log")))
		}
		return nil
	}
	arg := text.Quote(l.Args().First())
	if journal.IsPattern(query.Pattern) {
		return fmt.Errorf("no deleted file matches %s; `%s` also finds overwritten ones", arg, l.again("log %s", arg))
	}
	l.beginSearch()
	query.Limit = 1
	for other, err := range restore.Versions(l.journal, query) {
		if err != nil {
			return err
		}
		if query.Pattern != "" { // a bare name, which was found in another folder
			arg = l.place().Path(other.Path)
		}
		return fmt.Errorf("no deleted file is left to restore for %s, but it has versions; `%s` lists them", arg, l.again("log %s", arg))
	}
	paths, err := l.paths(l.journal)
	if err != nil {
		return err
	}
	return l.explainNothingKept(restore.NothingKept(l.journal, paths[0]))
}
