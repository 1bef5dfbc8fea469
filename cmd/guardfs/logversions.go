package main

import (
	"fmt"
	"slices"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/restore"
)

type versionJSON struct {
	render.StepJSON
	render.ItemJSON
	Version uint64 `json:"version,omitempty"`
}

// A keptVersion is one line of `log PATH`.
type keptVersion struct {
	restore.Item
	number   uint64 // 0 for a deleted folder, or a change of attributes
	mode     uint32
	modified disk.Time
	problem  string
}

func versionOf(version restore.Version) keptVersion {
	was := version.Was
	v := keptVersion{
		Item: restore.Item{Effect: version.Effect, Path: version.Path, To: version.To, Type: was.Type()},
		mode: was.Perm(), modified: was.Mtime, problem: version.Problem,
	}
	if was.IsRegular() {
		v.Size = was.Size
	}
	if v.To != "" || v.Effect != journal.Altered && !v.IsDir() {
		v.number = version.Change.Seq
	}
	return v
}

func (l *lister) printVersionJSON(step journal.Step, v keptVersion) error {
	l.endProgress()
	return l.out.JSON(versionJSON{render.StepToJSON(step, journal.Summary{}), render.ItemToJSON(v.Item), v.number})
}

// A versionRun is versions of one step that follow each other in a listing, and so share a heading.
type versionRun struct {
	step     journal.Step
	versions []keptVersion
}

func (r *versionRun) continuesWith(step journal.Step) bool {
	return r.step.ID == step.ID && r.step.State == step.State
}

func (r *versionRun) summary() journal.Summary {
	items := convert(r.versions, func(v keptVersion) restore.Item { return v.Item })
	render.SortByPath(items)
	return restore.Summarize(items)
}

// versions lists what a path, a folder or a pattern has lost.
func (l *lister) versions(query journal.HistoryQuery) error {
	var step journal.Step
	var run versionRun
	exists := false // be it in another session, or past the limit
	query.Limit = l.expected()
	folds := query.Pattern == "" && l.mayFold()
	l.beginSearch()
	for version, err := range restore.Versions(l.journal, query) {
		if err != nil {
			return err
		}
		if l.full() {
			exists = true
			break
		}
		change := version.Change
		if step.ID != change.Step {
			if step, err = journal.FindStep(l.journal, change.Step); err != nil {
				return err
			}
		}
		if exists = exists || step.Kind != journal.KindHousekeeping; !l.wants(step) {
			continue
		}
		l.listed++
		heading := step
		if version.Gone {
			heading.State = journal.StatePurged
		}
		if l.wantsJSON() {
			if err := l.printVersionJSON(heading, versionOf(version)); err != nil {
				return err
			}
			continue
		}
		if !run.continuesWith(heading) {
			l.printVersions(run, query, folds)
			run = versionRun{step: heading}
			l.beginSearch()
		}
		l.gather(&run, versionOf(version))
	}
	l.printVersions(run, query, folds)
	switch {
	case l.folded:
		fmt.Fprintln(l.out, "to list every version, add --all")
	case exists:
	case query.Pattern != "":
		return fmt.Errorf("nothing that is kept matches %s; `%s` lists the deleted files", text.Quote(l.Args().First()), l.again("log --deleted"))
	default:
		return l.explainNothingKept(restore.NothingKept(l.journal, query.Path))
	}
	return nil
}

func (l *lister) gather(run *versionRun, v keptVersion) {
	run.versions = append(run.versions, v)
	l.found.Add(1)
}

func (l *lister) printVersions(run versionRun, query journal.HistoryQuery, folds bool) {
	if l.endProgress(); len(run.versions) == 0 {
		return
	}
	summary := run.summary()
	l.printStep(run.step, restore.Destructive(run.step, summary))
	isOther := func(v keptVersion) bool { return v.Path != query.Path }
	if folds && len(run.versions) > render.MostUnfolded && slices.ContainsFunc(run.versions, isOther) {
		l.out.Summary(l.place(), underStep, summary)
		l.folded = true
		return
	}
	for _, v := range run.versions {
		fmt.Fprint(l.out, underStep, l.out.Screen().Effect(v.Effect))
		if isOther(v) {
			fmt.Fprintf(l.out, "  %s", l.place().Path(v.Path))
		}
		if v.To != "" {
			fmt.Fprintf(l.out, "  to %s", l.place().Path(v.To))
		}
		switch {
		case v.problem != "":
			fmt.Fprintf(l.out, "  version %d is not kept: %s\n", v.number, text.Printable(v.problem))
		case v.number == 0:
			fmt.Fprintf(l.out, "  had mode %04o\n", v.mode)
		case v.IsDir():
			fmt.Fprintf(l.out, "  version %d: the folder\n", v.number)
		case isOther(v):
			fmt.Fprintf(l.out, "  version %d: %s\n", v.number, text.Size(v.Size))
		default:
			fmt.Fprintf(l.out, "  version %d: %s, last modified %s\n", v.number, text.Size(v.Size), text.When(v.modified.Time()))
		}
	}
}
