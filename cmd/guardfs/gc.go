package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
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

func (in *invocation) printReclaimedJSON(r journal.Reclaimed) error {
	return in.out.JSON(reclaimedJSON{in.Bool("dry-run"), r.Steps, r.Versions, r.Bytes, r.Held})
}

func gc(in *invocation) error {
	age, valid := restore.ParseAge(in.String("older-than"))
	if in.IsSet("older-than") && !valid {
		return usage.Error(in.Context, fmt.Errorf("%s is not an age such as 7d or 2h", text.Quote(in.String("older-than"))))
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
		reclaimed, err := render.WithUpkeepProgress(in.Context.Context, w, w.Expire, request)
		if err != nil {
			return err
		}
		if reclaimed.PinnedBy != "" {
			name := text.Quote(reclaimed.PinnedBy)
			notify(fmt.Sprintf("checkpoint %s holds on to the steps after it; `%s` lets them go", name, in.again("checkpoint --delete %s", name)))
		}
		for _, warning := range workspace.SpaceWarnings(journal.Usage{Bytes: reclaimed.Held, Free: workspace.LowSpace}, effective) {
			notify(warning)
		}
		if in.wantsJSON() {
			return in.printReclaimedJSON(reclaimed)
		}
		format := "expired %s and freed %s; the quarantine holds %s\n"
		if request.DryRun {
			format = "would expire %s and free %s, leaving %s in the quarantine\n"
		}
		expired := text.Count(reclaimed.Steps, "step")
		if reclaimed.Versions > 0 {
			expired += " and " + text.Count(reclaimed.Versions, "version") + " from caches,"
		}
		_, err = fmt.Fprintf(in.out, format, expired, text.Size(reclaimed.Bytes), text.Size(reclaimed.Held))
		return err
	})
}
