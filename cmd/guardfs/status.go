package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/disk"
	"guardfs/internal/doctor"
	"guardfs/internal/service"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/journal"
)

func statusVerb() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "say whether the workspace is guarded, and what the store holds",
		Description: "Example: guardfs status --json",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, status),
	}
}

type statusJSON struct {
	mountJSON
	WorkspaceBase64 string        `json:"workspace_base64,omitempty"`
	Sessions        []sessionJSON `json:"sessions"`
	Hooks           []doctor.Hook `json:"hooks"`
	Steps           int           `json:"steps"`
	QuarantineBytes int64         `json:"quarantine_bytes"`
	QuotaBytes      int64         `json:"quota_bytes"`
	Warnings        []string      `json:"warnings"`
}

type sessionJSON struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	PID     int    `json:"pid"`
}

func status(in *invocation) error {
	report := statusJSON{
		mountJSON: mountJSON{Workspace: in.workspace}, WorkspaceBase64: render.ExactBytes(in.workspace),
		Sessions: []sessionJSON{}, Warnings: []string{},
	}
	err := in.withWorkspace(journal.Options{}, func(w *workspace.Workspace) error {
		usage, err := w.Usage()
		if err != nil {
			return err
		}
		effective, err := w.Policy()
		if err != nil {
			return err
		}
		report.Steps, report.QuarantineBytes, report.QuotaBytes = usage.Steps, usage.Bytes, effective.Retention.MaxBytes
		report.Warnings = append(report.Warnings, workspace.SpaceWarnings(usage, effective)...)
		report.Warnings = append(report.Warnings, w.MountWarnings()...)
		report.Mounted, report.PID = w.Mounted, w.Mount.PID
		for _, session := range w.Mount.Sessions {
			report.Sessions = append(report.Sessions, sessionJSON(session))
		}
		return nil
	})
	if err != nil && !errors.Is(err, journal.ErrNoStore) {
		return err
	}
	if _, lapsed := service.Lapsed(in.workspace); lapsed {
		report.Warnings = append(report.Warnings, "the guard is off, since its daemon died; `guardfs mount` turns it on again, as does the next hook, and `guardfs unmount` leaves it off")
	}
	var fired map[string]disk.Time
	// If there are no records, or they cannot be opened, no hook has been heard from.
	if w, err := workspace.OpenRecords(in.workspace, workspace.IsMarked(in.workspace), false, notify); err == nil {
		fired, _ = w.LastHookTimes()
		w.Close()
	}
	report.Hooks = doctor.Hooks(in.workspace, fired)
	if in.wantsJSON() {
		return in.out.JSON(report)
	}
	line := func(label, format string, args ...any) {
		fmt.Fprintf(in.out, "%-11s %s\n", label, text.Printable(fmt.Sprintf(format, args...)))
	}
	line("workspace", "%s", text.Quote(in.workspace))
	if report.Mounted {
		line("guard", "mounted (daemon pid %d)", report.PID)
	} else {
		line("guard", "not mounted; start with `guardfs run -- COMMAND` or `guardfs mount`")
	}
	for _, session := range report.Sessions {
		line("session", "%s  %s (pid %d)", session.ID, text.OneLine(session.Command), session.PID)
	}
	for _, hook := range report.Hooks {
		line("hook", "%s: %s", hook.Agent, hook.Describe())
	}
	if err == nil {
		line("quarantine", "%s of %s, in %s", text.Size(report.QuarantineBytes), text.Size(report.QuotaBytes), text.Count(report.Steps, "step"))
	}
	for _, warning := range report.Warnings {
		line("warning", "%s", warning)
	}
	return nil
}
