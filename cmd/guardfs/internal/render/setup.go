package render

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"guardfs/intercept/install"
	"guardfs/internal/doctor"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/setup"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

var statusColours = map[doctor.Status]Colour{
	doctor.OK: Green, doctor.Optional: Cyan, doctor.Warning: Yellow, doctor.Failed: Red, doctor.Skipped: Faint,
}

// Diagnoses writes some as soon as they are found.
func (r Report) Diagnoses(found []doctor.Diagnosis) error {
	return errors.Join(printEach(r, found, r.printDiagnosis), r.Flush())
}

func (r Report) printDiagnosis(d doctor.Diagnosis) {
	screen := r.Screen()
	fmt.Fprintf(r, "%s  %-11s  %s\n", screen.Paint(statusColours[d.Status], fmt.Sprintf("%-8s", d.Status)), d.Check, text.Printable(d.Detail))
	if d.Fix != "" {
		fmt.Fprintf(r, "%22s %s %s\n", "", screen.Paint(Bold, "fix:"), text.Printable(d.Fix))
	}
}

type installedFileJSON struct {
	PathJSON
	Action install.Action `json:"action"`
}

var actionRemarks = map[install.Action]string{
	install.Kept:   "  (edited, or not from guardfs)",
	install.Shared: "  (stays for another installed agent)",
}

// Installation lists the files of an install or an uninstall, and what is left to the person.
func (r Report) Installation(done string, hook setup.Hook, outcome setup.Outcome) error {
	scope, where := "user", "for all your projects"
	if hook.Workspace != "" {
		scope, where = "project", "in "+text.Quote(hook.Workspace)
	}
	if r.AsJSON {
		return r.JSON(struct {
			Agent string              `json:"agent"`
			Scope string              `json:"scope"`
			Files []installedFileJSON `json:"files"`
			Steps []string            `json:"steps"`
			Notes []string            `json:"notes"`
		}{hook.Agent, scope, Each(outcome.Files, func(file install.File) installedFileJSON {
			return installedFileJSON{PathToJSON(file.Path), file.Action}
		}), append([]string{}, outcome.Steps...), append([]string{}, outcome.Notes...)})
	}
	fmt.Fprintf(r, "%s: %s %s\n", hook.Agent, done, where)
	for _, file := range outcome.Files {
		name := text.Quote(file.Path)
		if path, inside := workspace.Relative(r.Workspace, file.Path); inside && hook.Workspace != "" {
			name = r.Path(path)
		}
		fmt.Fprintf(r, "  %-9s  %s%s\n", file.Action, name, actionRemarks[file.Action])
	}
	for _, step := range outcome.Steps {
		fmt.Fprintf(r, "to do: %s\n", text.Printable(step))
	}
	for _, note := range outcome.Notes {
		fmt.Fprintf(r, "note: %s\n", text.Printable(note))
	}
	return nil
}

type mountJSON struct {
	Workspace string `json:"workspace"`
	Mounted   bool   `json:"mounted"`
	PID       int    `json:"pid,omitempty"`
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

// Mounted says that a daemon guards the workspace.
func (r Report) Mounted(pid int) error {
	return r.Answer(mountJSON{r.Workspace, true, pid}, "guarding %s", text.Quote(r.Workspace))
}

// Unmounted says that none does, and whether one did.
func (r Report) Unmounted(wasMounted bool) error {
	return r.Answer(mountJSON{Workspace: r.Workspace}, text.Either(wasMounted, "no longer guarding %s", "%s is not mounted"), text.Quote(r.Workspace))
}

// Status writes one labelled line for each fact.
func (r Report) Status(o doctor.Overview) error {
	if r.AsJSON {
		sessions := Each(o.Mount.Sessions, func(s service.LiveSession) sessionJSON { return sessionJSON(s) })
		return r.JSON(statusJSON{
			mountJSON: mountJSON{o.Path, o.Mounted, o.Mount.PID}, WorkspaceBase64: ExactBytes(o.Path), Sessions: sessions, Hooks: o.Hooks,
			Steps: o.Usage.Steps, QuarantineBytes: o.Usage.Bytes, QuotaBytes: o.Quota, Warnings: append([]string{}, o.Warnings...),
		})
	}
	line := func(label, format string, args ...any) {
		fmt.Fprintf(r, "%-11s %s\n", label, text.Printable(fmt.Sprintf(format, args...)))
	}
	line("workspace", "%s", text.Quote(o.Path))
	if o.Mounted {
		line("guard", "mounted (daemon pid %d)", o.Mount.PID)
	} else {
		line("guard", "not mounted; start with `guardfs run -- COMMAND` or `guardfs mount`")
	}
	for _, session := range o.Mount.Sessions {
		line("session", "%s  %s (pid %d)", session.ID, text.OneLine(session.Command), session.PID)
	}
	for _, hook := range o.Hooks {
		line("hook", "%s: %s", hook.Agent, hook.Describe())
	}
	if o.HasStore {
		line("quarantine", "%s of %s, in %s", text.Size(o.Usage.Bytes), text.Size(o.Quota), text.Count(o.Usage.Steps, "step"))
	}
	for _, warning := range o.Warnings {
		line("warning", "%s", warning)
	}
	return nil
}

// Lingering says why a temporary mount stays.
func (r Report) Lingering(outcome workspace.Outcome) {
	const byItself = "it unmounts by itself afterwards"
	stays := func(why, next string) { r.Notify("still mounted and guarded, " + why + "; " + next) }
	switch survivors := mounts.Describe(outcome.Survivors); {
	case outcome.SurvivorsInside:
		stays("held by "+survivors, byItself)
	case len(outcome.Survivors) > 0:
		stays("since the command left "+survivors+" running", byItself+", or with `"+r.Again("unmount")+"`")
	case outcome.Busy != nil:
		stays("held by "+mounts.Describe(outcome.Busy.Holders), text.Either(outcome.Busy.Lingers, byItself, "run `"+r.Again("unmount")+"` when that is done"))
	}
}

// Policy writes the effective one, and says so if the mount has another.
func (r Report) Policy(effective, mount *policy.Policy) error {
	if mount != nil && describeRules(mount) != describeRules(effective) {
		r.Notify("the mount keeps the policy that it started with; unmount and mount again to apply this one everywhere")
	}
	if r.AsJSON {
		return r.JSON(effective)
	}
	fmt.Fprint(r, describeRules(effective), describeTask(effective.Task), describeConfinement(effective.Confine))
	for _, source := range effective.Sources {
		untrusted := !source.Trusted && source.Scope == "workspace"
		fmt.Fprint(r, policyRow("read", text.Quote(source.Path)+text.Either(untrusted, "  (not trusted: it can only tighten)", "")))
	}
	for _, setting := range effective.Withheld {
		fmt.Fprint(r, policyRow("withheld", describeWithheld(setting), "until `guardfs trust`"))
	}
	return nil
}

// policyRow is one line of `guardfs policy`, or with no values, none.
func policyRow(label string, values ...string) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%-12s %s\n", label, text.Printable(strings.Join(values, ", ")))
}

func describeRules(p *policy.Policy) string {
	class := func(name, builtIn string, patterns []string) string {
		return policyRow(name, append([]string{builtIn}, Each(patterns, text.Quote)...)...)
	}
	rows := class("protect", policy.StoreName, p.Protect)
	rows += class("regenerable", "known caches that git ignores and does not track", p.Regenerable)
	rows += class("keep", "everything else", p.Keep)
	rows += policyRow("retention", text.Count(p.Retention.Days, "day"), "up to "+text.Size(p.Retention.MaxBytes))
	for _, pack := range p.Rules.Packs {
		rows += policyRow("rule pack", text.Quote(pack.Path))
	}
	return rows + policyRow("rules off", p.Rules.Disable...)
}

func describeWithheld(setting policy.Withheld) string {
	return text.Printable(fmt.Sprintf("%s = %s (line %d)", setting.Key, setting.Value, setting.Line))
}

func describeTask(task *policy.Task) string {
	if task == nil {
		return ""
	}
	rows := policyRow("task", text.Quote(task.Source)+text.Either(task.Detected, "  (profiles detected)", ""))
	rows += policyRow("profiles", task.Profiles...) + policyRow("tools", task.AllowTools...)
	if len(task.AllowTools)+len(task.AllowCommands) == 0 {
		return rows + policyRow("commands", "none that installs, builds, tests or runs")
	}
	return rows + policyRow("commands", task.AllowCommands...)
}

func describeConfinement(c policy.Confinement) string {
	writable := func(format string, names []string) (rows string) {
		for _, name := range names {
			rows += policyRow("writable", fmt.Sprintf(format, text.Quote(name)))
		}
		return rows
	}
	if c.Active {
		return policyRow("confined", "the kernel refuses writes outside the workspace, but for terminals, /dev/null and these") + writable("%s", c.Granted)
	}
	return writable("%s, under `run --confine`", c.Writable) + writable("the state of %s, under `run --confine`", c.Agents)
}

// Trusted lists the settings that hold now.
func (r Report) Trusted(granted []policy.Withheld) error {
	if r.AsJSON {
		return r.JSON(struct {
			Trusted string            `json:"trusted"`
			Granted []policy.Withheld `json:"granted"`
		}{filepath.Join(r.Workspace, policy.FileName), append([]policy.Withheld{}, granted...)})
	}
	fmt.Fprintf(r, "trusted %s as it is now, for mounts and sessions that start from here on\n", r.Path(policy.FileName))
	for _, setting := range granted {
		fmt.Fprintf(r, "  %s\n", describeWithheld(setting))
	}
	return nil
}
