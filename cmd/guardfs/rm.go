package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/intercept"
	"guardfs/internal/text"
	"guardfs/journal"
	"guardfs/journal/survey"
	"guardfs/policy"
	"guardfs/restore"
)

func rmVerb() *cli.Command {
	return &cli.Command{
		Name: "rm", Usage: "delete files and folders so that undo brings them back, with a mount or without", ArgsUsage: "PATH...",
		Description: "Example: guardfs rm --dry-run build notes.txt",
		Flags: []cli.Flag{
			dryRunFlag(), unfoldDryRunFlag(), jsonFlag(),
			&cli.BoolFlag{Name: "force", Aliases: []string{"f", "rf", "fr"}, Usage: "pass over paths that do not exist"},
			&cli.BoolFlag{Name: "recursive", Aliases: []string{"r", "R"}, Hidden: true}, // out of habit; a folder always goes whole
		},
		Action: action(-1, remove),
	}
}

type removalJSON struct {
	Step    journal.StepID    `json:"step,omitempty"`
	Applied bool              `json:"applied"`
	Changes []render.ItemJSON `json:"changes"`
}

func remove(in *invocation) error {
	targets, effective, err := in.targetsToRemove()
	if err != nil {
		return err
	}
	var entries []survey.Entry
	var step journal.StepID
	request := survey.Request{Targets: targets, Policy: effective}
	dry := in.Bool("dry-run") || len(targets) == 0
	err = in.withJournal(journal.Options{Create: !dry}, func(j journal.Journal) (err error) {
		if entries, err = present(j.Survey(in.Context.Context, request)); err != nil || dry {
			return err
		}
		step, err = j.Remove(in.Context.Context, ownCommandLine(), entries)
		return err
	})
	if errors.Is(err, journal.ErrNoStore) {
		entries, err = present(survey.Folder(in.Context.Context, in.workspace, request))
	}
	switch {
	case errors.Is(err, policy.ErrProtected):
		return fmt.Errorf("%s: %w; nothing was removed (`guardfs policy` shows what is protected)", policy.BlockProtectedPath, err)
	case err != nil && step != 0:
		return fmt.Errorf("%w; `%s` brings back what went before that", err, in.again("undo %d", step))
	case err != nil:
		return err
	}
	return in.printRemoval(entries, step, dry)
}

func present(entries []survey.Entry, err error) ([]survey.Entry, error) {
	return slices.DeleteFunc(entries, func(entry survey.Entry) bool { return entry.Stat == nil }), err
}

// targetsToRemove refuses what the classifier would refuse to rm, and all that is outside the workspace.
func (in *invocation) targetsToRemove() (targets []policy.Target, _ *policy.Policy, err error) {
	if !in.Args().Present() || slices.Contains(in.Args().Slice(), "") {
		return nil, nil, usageError(in.Context, errors.New("name the paths to delete; none may be empty"))
	}
	env, err := environmentOf(in.workspace)
	if err != nil {
		return nil, nil, err
	}
	checker, err := intercept.New(env)
	if err != nil {
		return nil, nil, err
	}
	for _, arg := range in.Args().Slice() {
		// The kernel takes .. after a symlink from where that leads.
		dir, name := filepath.Split(text.Either(filepath.IsAbs(arg), "", in.dir+"/") + trimSlashes(arg))
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
		file := filepath.Join(dir, name)
		path, inside := in.inWorkspace(file)
		verdict := checker.Assess(intercept.Request{Dir: in.dir, Edits: []intercept.Edit{{Path: file, Deletes: true}}}).Verdict
		if !verdict.Decision.Stops() && (!inside || path == "") {
			verdict.Code, verdict.Reason = policy.BlockOutOfWorkspace, "it is not inside the workspace "+text.Quote(in.workspace)
		}
		if verdict.Decision.Stops() || !inside || path == "" {
			return nil, nil, exit{exitBlocked, fmt.Errorf("%s: cannot remove %s: %s; nothing was removed (name unprotected paths inside the workspace)", verdict.Code, text.Quote(arg), verdict.Reason)}
		}
		if _, err := os.Lstat(file); err == nil {
			targets = append(targets, policy.Target{Path: path, Tree: true, Sure: true})
		} else if !in.Bool("force") {
			return nil, nil, fmt.Errorf("cannot remove %s: %w; nothing was removed (-f passes over it)", text.Quote(arg), errors.Unwrap(err))
		}
	}
	return targets, env.Policy, nil
}

func trimSlashes(path string) string {
	for len(path) > 1 && path[len(path)-1] == '/' {
		path = path[:len(path)-1]
	}
	return path
}

func (in *invocation) printRemoval(entries []survey.Entry, step journal.StepID, dry bool) error {
	var items []restore.Item
	for _, entry := range slices.Backward(entries) {
		item := restore.Item{Effect: journal.Deleted, Path: entry.Path, Type: entry.Stat.Type()}
		if entry.Unkept {
			item.Effect = journal.Discarded
		} else if entry.Stat.IsRegular() {
			item.Size = entry.Stat.Size
		}
		items = append(items, item)
	}
	if in.wantsJSON() {
		return in.out.JSON(removalJSON{step, !dry, convert(items, render.ItemToJSON)})
	}
	render.SortByPath(items)
	summary := restore.Summarize(items)
	switch _, kept := summary.Tallies[journal.Deleted]; {
	case dry && len(items) > 0:
		fmt.Fprintln(in.out, "would remove")
		in.out.Items(in.place(), items, in.Bool("all"))
	case kept:
		in.out.Summary(in.place(), "", summary)
		fmt.Fprintf(in.out, "to take it back: %s\n", in.again("undo %d", step))
	default:
		in.out.Summary(in.place(), "", summary)
	}
	return nil
}
