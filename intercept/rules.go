package intercept

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"guardfs/intercept/internal/rule"
	"guardfs/policy"
)

//go:embed packs/*.toml
var packs embed.FS

var builtInRules = sync.OnceValue(func() (rules rule.Catalog) {
	files, _ := packs.ReadDir("packs")
	for _, file := range files {
		content, _ := packs.ReadFile("packs/" + file.Name())
		rules = rules.BuiltIn("built-in "+file.Name(), content)
	}
	return rules
})

func loadRules(settings policy.Rules) (rules rule.Catalog, disabled map[string]bool, err error) {
	if rules = builtInRules(); len(settings.Packs) > 0 {
		own := &rule.Set{Beside: rules}
		for _, pack := range settings.Packs {
			if err := own.Add(pack.Path, []byte(pack.Text), false); err != nil {
				return nil, nil, err
			}
		}
		rules = rules.With(own)
	}
	disabled = map[string]bool{}
	for _, id := range settings.Disable {
		prefix, starred := strings.CutSuffix(id, "*")
		found, candidates := false, []*rule.Rule{rules.Find(id)}
		if starred {
			candidates = rules.All()
		}
		for _, r := range candidates {
			if r != nil && (r.ID == id || starred && strings.HasPrefix(r.ID, prefix)) && !isFixed(r) {
				disabled[r.ID], found = true, true
			}
		}
		if !found {
			return nil, nil, fmt.Errorf("rules.disable: no rule %q can be switched off; correct the configuration, by the ids that `guardfs rules` lists", id)
		}
	}
	return rules, disabled, nil
}

const taskPack = "built-in task.toml"

// isFixed reports whether a rule holds whatever the configuration says.
func isFixed(r *rule.Rule) bool { return strings.HasPrefix(r.ID, "limits.") || r.Pack == taskPack }

// A Rule is one reason to stop a command.
type Rule = rule.Rule

// Rules returns every rule, the built-in ones first.
func (c *Checker) Rules() (rules []Rule) {
	for _, r := range c.facts.Rules.All() {
		listed := *r
		listed.Disabled, listed.Stops, listed.Passes = c.facts.Disabled[r.ID], append([]string{}, r.Stops...), append([]string{}, r.Passes...)
		rules = append(rules, listed)
	}
	return rules
}

// Failures tries a rule's examples, and the commands that it suggests, from dir. It describes each that goes the wrong way.
func (c *Checker) Failures(r Rule, dir string) (failures []string) {
	// No example is written for the task policy of the moment.
	var task *policy.Task
	if r.Pack == taskPack {
		task = &policy.Task{AllowTools: []string{"npm"}, AllowCommands: []string{"cargo test"}}
	}
	c, err := c.under(task)
	if err != nil {
		return []string{err.Error()}
	}
	for _, command := range r.Stops {
		if v := c.Check(command, dir); v.Rule != r.ID {
			failures = append(failures, fmt.Sprintf("%q should be stopped by it, and gets %s %s", command, v.Code, v.Rule))
		}
	}
	passes := slices.Clone(r.Passes)
	for i, piece := range strings.Split(r.Instead, "`") {
		if i%2 == 1 {
			passes = append(passes, piece)
		}
	}
	for _, command := range passes {
		if v := c.Check(command, dir); v.Decision.Stops() {
			failures = append(failures, fmt.Sprintf("%q should pass, and is stopped by %s", command, v.Rule))
		}
	}
	return failures
}
