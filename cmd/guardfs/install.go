package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/intercept/install"
	"guardfs/internal/agents"
	"guardfs/internal/text"
	"guardfs/internal/workspace"
)

func installVerb() *cli.Command {
	return &cli.Command{
		Name: "install", Usage: "add the guardfs hook and skill to an agent's settings", ArgsUsage: "AGENT",
		Description: "AGENT is one of " + strings.Join(agents.Names(), ", ") + ".\n\nExample: guardfs install claude",
		Flags:       []cli.Flag{userFlag(), jsonFlag()},
		Action:      placed(1, installAgent),
	}
}

func userFlag() cli.Flag {
	return &cli.BoolFlag{Name: "user", Usage: "act on your own settings, which hold in every project"}
}

func installAgent(in *invocation) error {
	target, err := in.installTarget()
	if err != nil {
		return err
	}
	binary, err := lastingPath("guardfs")
	if err != nil {
		return err
	}
	report, err := install.Install(target, binary)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(report.Files, func(file install.File) bool { return file.Action == install.Created || file.Action == install.Updated }) {
		in.forgetFiring(target.Agent)
	}
	steps := append(report.Steps, fmt.Sprintf("restart %s, and start it behind the mount: guardfs run -- %[1]s", target.Agent))
	return in.printInstallation("installed", target, report, steps, in.installNotes(target, report, binary))
}

// installTarget also finds the workspace, which only an install in a project needs.
func (in *invocation) installTarget() (install.Target, error) {
	target := install.Target{Agent: in.Args().First(), Getenv: os.Getenv}
	if !slices.Contains(agents.Names(), target.Agent) {
		problem := text.Quote(target.Agent) + " is not an agent that guardfs knows"
		if !in.Args().Present() {
			problem = "name an agent"
		}
		return target, fmt.Errorf("%s: choose from %s", problem, strings.Join(agents.Names(), ", "))
	}
	var err error
	if in.workspace, err = workspace.Find(in.dir); in.Bool("user") || agents.Named(target.Agent).Hooks.Project == "" {
		return target, nil
	}
	if err != nil {
		return target, fmt.Errorf("%s is not a project; go to one, or mean all of them: guardfs %s %s --user", text.Quote(in.dir), in.Command.Name, target.Agent)
	}
	target.Workspace = in.workspace
	return target, nil
}

func (in *invocation) installNotes(target install.Target, report install.Report, binary string) []string {
	var notes []string
	if report.Experimental {
		notes = append(notes, "support for "+target.Agent+" is experimental: it has not been run with the real client")
	}
	if target.Workspace != "" {
		notes = append(notes, "the project's file holds this machine's path to guardfs: keep it out of commits, or use --user")
	}
	if target.Workspace != "" && agents.Named(target.Agent).RootOnly {
		notes = append(notes, target.Agent+" reads that file only if it is started in that very folder, not in a subfolder or a linked worktree: --user holds everywhere")
	}
	if len(install.Registered(target.Agent, in.workspace, os.Getenv)) > 1 {
		notes = append(notes, "the hook is in both the project's settings and your own, and may fire twice: one is enough")
	}
	return append(notes, fmt.Sprintf("before you move or remove %s, run `%s`: an agent may refuse every call while its hook is missing",
		text.Quote(binary), in.uninstallCommand(target)))
}

type installedFileJSON struct {
	render.PathJSON
	Action install.Action `json:"action"`
}

var actionRemarks = map[install.Action]string{
	install.Kept:   "  (edited, or not from guardfs)",
	install.Shared: "  (stays for another installed agent)",
}

func (in *invocation) printInstallation(done string, target install.Target, report install.Report, steps, notes []string) error {
	scope, where := "user", "for all your projects"
	if target.Workspace != "" {
		scope, where = "project", "in "+text.Quote(target.Workspace)
	}
	if in.wantsJSON() {
		return in.out.JSON(struct {
			Agent string              `json:"agent"`
			Scope string              `json:"scope"`
			Files []installedFileJSON `json:"files"`
			Steps []string            `json:"steps"`
			Notes []string            `json:"notes"`
		}{target.Agent, scope, convert(report.Files, func(file install.File) installedFileJSON {
			return installedFileJSON{render.PathToJSON(file.Path), file.Action}
		}), append([]string{}, steps...), append([]string{}, notes...)})
	}
	fmt.Fprintf(in.out, "%s: %s %s\n", target.Agent, done, where)
	for _, file := range report.Files {
		name := text.Quote(file.Path)
		if path, inside := in.inWorkspace(file.Path); inside && target.Workspace != "" {
			name = in.place().Path(path)
		}
		fmt.Fprintf(in.out, "  %-9s  %s%s\n", file.Action, name, actionRemarks[file.Action])
	}
	for _, step := range steps {
		fmt.Fprintf(in.out, "to do: %s\n", text.Printable(step))
	}
	for _, note := range notes {
		fmt.Fprintf(in.out, "note: %s\n", text.Printable(note))
	}
	return nil
}
