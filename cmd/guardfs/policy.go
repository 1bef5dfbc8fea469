package main

import (
	"github.com/urfave/cli/v2"

	"guardfs/internal/workspace"
	"guardfs/policy"
)

func policyVerb() *cli.Command {
	return &cli.Command{
		Name: "policy", Usage: "print the policy of this session, or outside one, that of the next",
		Description: "Example: guardfs policy --json",
		Flags:       []cli.Flag{taskFlag(), jsonFlag()},
		Action:      action(0, showPolicy),
	}
}

func showPolicy(in *invocation) error {
	effective, mount, err := in.enforcer().Policies()
	if err != nil {
		return err
	}
	return in.report().Policy(effective, mount)
}

func trustVerb() *cli.Command {
	return &cli.Command{
		Name: "trust", Usage: "let the workspace's " + policy.FileName + ", as it is now, loosen the guard",
		Description: "Example: guardfs policy && guardfs trust",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, trust),
	}
}

func trust(in *invocation) error {
	granted, err := workspace.Trust(in.workspace, notify)
	if err != nil {
		return err
	}
	return in.report().Trusted(granted)
}
