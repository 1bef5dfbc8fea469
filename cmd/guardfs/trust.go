package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"guardfs/policy"
)

func trustVerb() *cli.Command {
	return &cli.Command{
		Name: "trust", Usage: "let the workspace's " + policy.FileName + ", as it is now, loosen the guard",
		Description: "Example: guardfs policy && guardfs trust",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      action(0, trust),
	}
}

func trust(in *invocation) error {
	if err := in.personOnly(); err != nil {
		return err
	}
	before, err := policy.Load(in.workspace)
	if err != nil {
		return err
	}
	file, content, err := policy.Trust(in.workspace)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	// A torn record matches no content, so it trusts nothing.
	if err := os.WriteFile(file, content, 0o600); err != nil {
		return err
	}
	if in.wantsJSON() {
		return in.out.JSON(struct {
			Trusted string            `json:"trusted"`
			Granted []policy.Withheld `json:"granted"`
		}{filepath.Join(in.workspace, policy.FileName), append([]policy.Withheld{}, before.Withheld...)})
	}
	fmt.Fprintf(in.out, "trusted %s as it is now, for mounts and sessions that start from here on\n", in.place().Path(policy.FileName))
	for _, setting := range before.Withheld {
		fmt.Fprintf(in.out, "  %s\n", describeWithheld(setting))
	}
	return nil
}
