package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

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

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "take the task policy from `FILE[#ID]`, an evals.json, or with auto detect one"}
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
		note := ""
		if !source.Trusted && source.Scope == "workspace" {
			note = "  (not trusted: it can only tighten)"
		}
		fmt.Fprintf(in.out, "%-12s %s%s\n", "read", text.Quote(source.Path), note)
	}
	for _, setting := range effective.Withheld {
		fmt.Fprintf(in.out, "%-12s %s, until `guardfs trust`\n", "withheld", describeWithheld(setting))
	}
	return nil
}

func describeRules(p *policy.Policy) string {
	var lines strings.Builder
	class := func(class policy.Class, builtIn string, patterns []string) {
		fmt.Fprintf(&lines, "%-12s %s\n", class, strings.Join(append([]string{builtIn}, convert(patterns, text.Quote)...), ", "))
	}
	class(policy.Protect, policy.StoreName, p.Protect)
	class(policy.Regenerable, "known caches that git ignores and does not track", p.Regenerable)
	class(policy.Keep, "everything else", p.Keep)
	fmt.Fprintf(&lines, "%-12s %s, up to %s\n", "retention", text.Count(p.Retention.Days, "day"), text.Size(p.Retention.MaxBytes))
	for _, pack := range p.Rules.Packs {
		fmt.Fprintf(&lines, "%-12s %s\n", "rule pack", text.Quote(pack.Path))
	}
	if len(p.Rules.Disable) > 0 {
		fmt.Fprintf(&lines, "%-12s %s\n", "rules off", strings.Join(p.Rules.Disable, ", "))
	}
	return lines.String()
}

func describeWithheld(setting policy.Withheld) string {
	return text.Printable(fmt.Sprintf("%s = %s (line %d)", setting.Key, setting.Value, setting.Line))
}

func describeTask(task *policy.Task) string {
	if task == nil {
		return ""
	}
	var lines strings.Builder
	row := func(label string, values ...string) {
		if len(values) > 0 {
			fmt.Fprintf(&lines, "%-12s %s\n", label, text.Printable(strings.Join(values, ", ")))
		}
	}
	source := text.Quote(task.Source)
	if task.Detected {
		source += "  (profiles detected)"
	}
	row("task", source)
	row("profiles", task.Profiles...)
	row("tools", task.AllowTools...)
	row("commands", task.AllowCommands...)
	if len(task.AllowTools)+len(task.AllowCommands) == 0 {
		row("commands", "none that installs, builds, tests or runs")
	}
	return lines.String()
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
