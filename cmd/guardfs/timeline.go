package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/timeline"
	"guardfs/internal/mounts"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
	"guardfs/policy"
	"guardfs/restore"
	"guardfs/restore/patch"
)

// A browser answers the timeline. It has the journal open only during a call, and a call that
// could be long stops after one turn, because without a mount every hook waits meanwhile.
type browser struct {
	*invocation
	// warnings and report wait until the terminal is given back.
	warnings, report []string
}

const browserTurn = 200 * time.Millisecond

func (in *invocation) openTimeline() error {
	err := in.withJournal(journal.Options{}, func(j journal.Journal) error {
		_, err := restore.NewestListed(j)
		return err
	})
	if err != nil {
		return err
	}
	b := &browser{invocation: in}
	interrupts.pause()      // the timeline has its own handling
	mounts.Watchdog.Pause() // it would leave the terminal as the timeline has set it
	signal, err := timeline.Run(b, bool(render.PainterFor(os.Stdout)))
	for _, warning := range b.warnings {
		notify(warning)
	}
	if len(b.report) == 0 && err == nil {
		b.report = []string{"nothing was changed"}
	}
	for _, line := range b.report {
		fmt.Fprintln(in.out, line)
	}
	in.remindIfAdrift()
	if signal != 0 {
		return exit{code: 128 + int(signal)}
	}
	return err
}

func (b *browser) warn(message string) {
	if !slices.Contains(b.warnings, message) {
		b.warnings = append(b.warnings, message)
	}
}

// visit is withJournal that writes nothing to the terminal, and whose error is safe to show.
func (b *browser) visit(use func(*workspace.Workspace) error) error {
	j, err := workspace.Open(b.workspace, journal.Options{}, b.warn)
	if err == nil {
		err = j.Use(use)
	}
	if err != nil {
		return errors.New(text.Printable(err.Error()))
	}
	return nil
}

func (b *browser) Steps(before journal.StepID) (listed []timeline.Step, next journal.StepID, err error) {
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
				summary, err := restore.SummaryOf(j, step)
				if err != nil {
					return err
				}
				if restore.Listed(step, summary) {
					listed = append(listed, b.describeStep(step, summary))
				}
				if next = step.ID; time.Since(began) > browserTurn || before == journal.Newest && len(listed) == pageSize {
					return nil
				}
			}
		}
	})
	return listed, next, err
}

func (b *browser) describeStep(step journal.Step, summary journal.Summary) timeline.Step {
	const longestCommand = 2000
	described := timeline.Step{
		ID: step.ID, Time: step.Start.Time(), State: step.State, Destructive: restore.Destructive(step, summary),
		Command: text.Printable(step.Command[:min(len(step.Command), longestCommand)]),
	}
	var parts, paths []string
	for _, effect := range render.NotableEffects(summary) {
		tally := summary.Tallies[effect]
		part := string(effect) + " " + b.place().Samples(tally, len(tally.Samples))
		parts, paths = append(parts, part), append(paths, convert(tally.Samples, text.Printable)...)
		described.Partial = described.Partial || effect == journal.Moved || tally.Files+tally.Folders > len(tally.Samples)
	}
	described.Summary, described.Paths = strings.Join(parts, "; "), strings.Join(paths, "\n")
	return described
}

func (b *browser) Paths(steps []journal.StepID) (paths []string, err error) {
	err = b.visit(func(j *workspace.Workspace) error {
		began := time.Now()
		for _, id := range steps {
			net, err := restore.Net(j, journal.Step{ID: id})
			if err != nil {
				return err
			}
			var lines strings.Builder
			for _, item := range net {
				if !policy.InGitFolder(item.Path) {
					lines.WriteString(searchable(item.Path, item.To))
				}
			}
			if paths = append(paths, lines.String()); time.Since(began) > browserTurn {
				break
			}
		}
		return nil
	})
	return paths, err
}

func searchable(path, movedTo string) string {
	if movedTo == "" {
		return text.Printable(path) + "\n"
	}
	return text.Printable(path) + "\n" + text.Printable(movedTo) + "\n"
}

func (b *browser) Files(step journal.StepID) (files []timeline.File, remarks []string, err error) {
	var diff *restore.Diff
	err = b.visit(func(j *workspace.Workspace) (err error) {
		diff, err = restore.Compare(j, restore.Selection{Step: step}, nil)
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
			Effect: effectOfPair(pair), Name: b.showPair(pair), Path: path, Paths: searchable(path, movedTo),
			Diff: func() ([]patch.Line, error) { return b.diffLines(step, pair) },
		})
	}
	if remarks = b.remarksOnDiff(diff); len(files)+len(remarks) == 0 {
		remarks = []string{b.noDifference(step)}
	}
	return files, remarks, nil
}

func (b *browser) diffLines(step journal.StepID, pair restore.Pair) (lines []patch.Line, err error) {
	const mostBytes = 1 << 20
	var file fileDiff
	err = b.visit(func(j *workspace.Workspace) error {
		file = readPair(restore.NewSideReader(j), pair, maxShown)
		return nil
	})
	if err != nil {
		return nil, err
	}
	remark := func(text string) { lines = append(lines, patch.Line{Kind: patch.Remark, Text: text}) }
	file = file.compare()
	if file.inPatch() && pair.Old != nil && pair.New != nil && file.patch.Old.Mode != file.patch.New.Mode {
		remark(fmt.Sprintf("mode %04o became %04o", pair.Old.Perm(), pair.New.Perm()))
	}
	room := mostBytes
	for line := range bodyForPerson(file) {
		if room -= len(line.Text); room < 0 {
			remark(fmt.Sprintf("The rest is too long for here; `%s` shows it all.", b.again("diff %d %s", step, b.place().Path(pair.Either().Path))))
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
