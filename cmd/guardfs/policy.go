package main

import (
	"fmt"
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
	if err := in.applyTask(effective); err != nil {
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
	var written strings.Builder
	class := func(class policy.Class, builtIn string, patterns []string) {
		fmt.Fprintf(&written, "%-12s %s\n", class, strings.Join(append([]string{builtIn}, convert(patterns, text.Quote)...), ", "))
	}
	class(policy.Protect, policy.StoreName, p.Protect)
	class(policy.Regenerable, "known caches that git ignores and does not track", p.Regenerable)
	class(policy.Keep, "everything else", p.Keep)
	fmt.Fprintf(&written, "%-12s %s, up to %s\n", "retention", text.Count(p.Retention.Days, "day"), text.Size(p.Retention.MaxBytes))
	for _, pack := range p.Rules.Packs {
		fmt.Fprintf(&written, "%-12s %s\n", "rule pack", text.Quote(pack.Path))
	}
	if len(p.Rules.Disable) > 0 {
		fmt.Fprintf(&written, "%-12s %s\n", "rules off", strings.Join(p.Rules.Disable, ", "))
	}
	return written.String()
}

func describeWithheld(setting policy.Withheld) string {
	return text.Printable(fmt.Sprintf("%s = %s (line %d)", setting.Key, setting.Value, setting.Line))
}
