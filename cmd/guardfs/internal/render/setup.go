package render

import (
	"errors"
	"fmt"

	"guardfs/intercept/install"
	"guardfs/internal/doctor"
	"guardfs/internal/setup"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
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
