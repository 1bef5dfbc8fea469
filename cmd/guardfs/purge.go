package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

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
		return usage.Error(in.Context, errors.New("name the paths to purge, or pass --all"))
	}
	if err := in.personOnly(); err != nil {
		return err
	}
	request := journal.PurgeRequest{All: in.Bool("all"), DryRun: in.Bool("dry-run") || !in.Bool("yes")}
	var reclaimed journal.Reclaimed
	send := func(w *workspace.Workspace) (err error) {
		if request.Paths, err = in.paths(w); err != nil {
			return err
		}
		purge := func(ctx context.Context, request journal.PurgeRequest) (journal.Reclaimed, error) {
			return w.PurgeKept(ctx, request, in.Bool("dry-run"))
		}
		reclaimed, err = render.WithUpkeepProgress(in.Context.Context, w, purge, request)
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
	if in.wantsJSON() {
		return in.printReclaimedJSON(reclaimed)
	}
	_, err := fmt.Fprintln(in.out, text.Either(request.DryRun, "would destroy", "destroyed"), in.describePurge(reclaimed))
	return err
}

func (in *invocation) describePurge(r journal.Reclaimed) string {
	if in.Bool("all") {
		return fmt.Sprintf("all that %s kept (%s)", text.Count(r.Steps, "step"), text.Size(r.Bytes))
	}
	what := fmt.Sprintf("%s (%s)", text.Count(r.Versions, "version"), text.Size(r.Bytes))
	if len(r.Paths) > 0 {
		what += ", among them of " + strings.Join(convert(r.Paths, in.place().Path), ", ")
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
