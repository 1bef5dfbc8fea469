// Package browser answers the timeline from a workspace's history, in text that is safe to print.
//
// It has the journal open only during a call, and a call that could be long stops after one turn,
// because without a mount every hook waits meanwhile. So none needs to be cancelled.
package browser

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/timeline"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
	"guardfs/restore/compare"
	"guardfs/restore/patch"
)

// A Browser is the [timeline.History] of a workspace.
type Browser struct {
	report render.Report
	// Warnings and Outcomes wait until the terminal is given back.
	Warnings, Outcomes []string
}

// New reads nothing yet.
func New(place render.Place) *Browser {
	return &Browser{report: render.Report{Place: place, Verb: "restore"}}
}

const turn = 200 * time.Millisecond

func (b *Browser) warn(message string) {
	if !slices.Contains(b.Warnings, message) {
		b.Warnings = append(b.Warnings, message)
	}
}

// visit opens the workspace for the length of use. It writes nothing to the terminal, and its error is safe to show.
func (b *Browser) visit(use func(*workspace.Workspace) error) error {
	j, err := workspace.Open(b.report.Workspace, journal.Options{}, b.warn)
	if err == nil {
		err = j.Use(use)
	}
	if err != nil {
		return errors.New(text.Printable(err.Error()))
	}
	return nil
}

func (b *Browser) Steps(before journal.StepID) (listed []timeline.Step, next journal.StepID, err error) {
	const pageSize = 256
	err = b.visit(func(j *workspace.Workspace) error {
		began := time.Now()
		for next = before; ; {
			steps, err := j.Steps(next, pageSize)
			if err != nil || len(steps) == 0 {
				next = 0
				return err
			}
			for _, step := range steps {
				summary, err := restore.SummaryOf(context.Background(), j, step)
				if err != nil {
					return err
				}
				if restore.Listed(step, summary) {
					listed = append(listed, b.describeStep(step, summary))
				}
				if next = step.ID; time.Since(began) > turn || before == journal.Newest && len(listed) == pageSize {
					return nil
				}
			}
		}
	})
	return listed, next, err
}

func (b *Browser) describeStep(step journal.Step, summary journal.Summary) timeline.Step {
	const longestCommand = 2000
	described := timeline.Step{
		ID: step.ID, Time: step.Start.Time(), State: step.State, Destructive: restore.Destructive(step, summary),
		Command: text.Printable(step.Command[:min(len(step.Command), longestCommand)]),
	}
	var parts, paths []string
	for _, effect := range render.NotableEffects(summary) {
		tally := summary.Tallies[effect]
		part := string(effect) + " " + b.report.Samples(tally, len(tally.Samples))
		parts, paths = append(parts, part), append(paths, render.Each(tally.Samples, text.Printable)...)
		described.Partial = described.Partial || effect == journal.Moved || tally.Files+tally.Folders > len(tally.Samples)
	}
	described.Summary, described.Paths = strings.Join(parts, "; "), strings.Join(paths, "\n")
	return described
}

func (b *Browser) Paths(steps []journal.StepID) (paths []string, err error) {
	err = b.visit(func(j *workspace.Workspace) error {
		began := time.Now()
		for _, id := range steps {
			net, err := restore.Net(context.Background(), j, journal.Step{ID: id})
			if err != nil {
				return err
			}
			var lines strings.Builder
			for _, item := range net {
				if !policy.InGitFolder(item.Path) {
					lines.WriteString(searchable(item.Path, item.To))
				}
			}
			if paths = append(paths, lines.String()); time.Since(began) > turn {
				break
			}
		}
		return nil
	})
	return paths, err
}

func searchable(path, movedTo string) string {
	return text.Printable(path) + "\n" + text.Either(movedTo == "", "", text.Printable(movedTo)+"\n")
}

func (b *Browser) Files(step journal.StepID) (files []timeline.File, remarks []string, err error) {
	var diff *restore.Diff
	err = b.visit(func(j *workspace.Workspace) (err error) {
		diff, err = restore.Compare(context.Background(), j, restore.Selection{Step: step}, nil)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, pair := range diff.Pairs {
		path, movedTo := pair.Either().Path, ""
		if pair.Renamed() {
			path, movedTo = pair.Old.Path, pair.New.Path
		}
		files = append(files, timeline.File{
			Effect: pair.Effect(), Name: b.report.Pair(pair), Path: path, Paths: searchable(path, movedTo),
			Diff: func() ([]patch.Line, error) { return b.diffLines(step, pair) },
		})
	}
	if remarks = render.Omissions(diff); len(files)+len(remarks) == 0 {
		remarks = []string{b.report.NoDifference(step)}
	}
	return files, remarks, nil
}

func (b *Browser) diffLines(step journal.StepID, pair compare.Pair) (lines []patch.Line, err error) {
	const mostBytes = 1 << 20
	var file compare.File
	for file, err = range compare.Files(context.Background(), b.visit, []compare.Pair{pair}, compare.MaxShown) {
		if err != nil {
			return nil, err
		}
	}
	remark := func(text string) { lines = append(lines, patch.Line{Kind: patch.Remark, Text: text}) }
	if file.InPatch() && pair.Old != nil && pair.New != nil && file.Patch.Old.Mode != file.Patch.New.Mode {
		remark(fmt.Sprintf("mode %04o became %04o", pair.Old.Perm(), pair.New.Perm()))
	}
	room := mostBytes
	for line := range render.DiffBody(file) {
		if room -= len(line.Text); room < 0 {
			remark(fmt.Sprintf("The rest is too long for here; `%s` shows it all.", b.report.Again("diff %d %s", step, b.report.Path(pair.Either().Path))))
			break
		}
		lines = append(lines, line)
	}
	switch {
	case len(lines) > 0:
	case pair.Old == nil || pair.New == nil:
		remark("It is empty.")
	default:
		remark("Its content is the same.")
	}
	return lines, nil
}
