package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/intercept/install"
	"guardfs/internal/agents"
	"guardfs/internal/text"
)

func uninstallVerb() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "take the guardfs hook and skill out of an agent's settings", ArgsUsage: "AGENT",
		Description: "AGENT is one of " + strings.Join(agents.Names(), ", ") + ".\n\nExample: guardfs uninstall claude --user",
		Flags:       []cli.Flag{userFlag(), jsonFlag()},
		Action:      placed(1, uninstallAgent),
	}
}

func uninstallAgent(in *invocation) error {
	target, err := in.installTarget()
	if err != nil {
		return err
	}
	// Without a workspace this finds no mount, and still refuses a session that has left its own.
	if err := in.personOnly(); err != nil {
		return err
	}
	report, err := install.Uninstall(target)
	if err != nil {
		return err
	}
	if len(install.Registered(target.Agent, in.workspace, os.Getenv)) == 0 {
		in.forgetFiring(target.Agent)
	}
	var notes []string
	for _, file := range install.Registered(target.Agent, in.workspace, os.Getenv) {
		other := install.Target{Agent: target.Agent}
		if target.Workspace == "" {
			other.Workspace = in.workspace
		}
		notes = append(notes, fmt.Sprintf("the hook is still in %s; to remove that: %s", text.Quote(file), in.uninstallCommand(other)))
	}
	if len(report.Files) == 0 {
		return in.printInstallation("not installed", target, report, nil, notes)
	}
	return in.printInstallation("uninstalled", target, report, []string{"restart " + target.Agent + " if it is running"}, notes)
}

func (in *invocation) uninstallCommand(target install.Target) string {
	if target.Workspace == "" {
		return "guardfs uninstall " + target.Agent + " --user"
	}
	return in.again("uninstall %s", target.Agent)
}
