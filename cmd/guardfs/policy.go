package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/intercept"
	"guardfs/internal/text"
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
	state, err := workspace.Inspect(in.workspace, notify)
	if err != nil {
		return err
	}
	effective, err := state.SessionPolicy()
	if err != nil {
		return err
	}
	if state.Mounted && describeRules(state.Mount.Policy) != describeRules(effective) {
		notify("the mount keeps the policy that it started with; unmount and mount again to apply this one everywhere")
	}
	if err := in.enforcer().ApplyTask(effective); err != nil {
		return err
	}
	if _, err := intercept.New(intercept.Environment{Policy: effective}); err != nil {
		return err
	}
	if in.wantsJSON() {
		return in.out.JSON(effective)
	}
	fmt.Fprint(in.out, describeRules(effective), describeTask(effective.Task), describeConfinement(effective.Confine))
	for _, source := range effective.Sources {
		untrusted := !source.Trusted && source.Scope == "workspace"
		fmt.Fprint(in.out, policyRow("read", text.Quote(source.Path)+text.Either(untrusted, "  (not trusted: it can only tighten)", "")))
	}
	for _, setting := range effective.Withheld {
		fmt.Fprint(in.out, policyRow("withheld", describeWithheld(setting), "until `guardfs trust`"))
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
		return policyRow(name, append([]string{builtIn}, render.Each(patterns, text.Quote)...)...)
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
	before, err := workspace.State{Path: in.workspace}.FilePolicy()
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
