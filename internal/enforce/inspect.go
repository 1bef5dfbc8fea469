package enforce

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"guardfs/intercept"
	"guardfs/intercept/eval"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// Policies returns the policy of this process's session, or outside one that of the next, and the mount's if there is one.
// It fails as a call would if a rule pack or the task cannot be used.
func (e Enforcer) Policies() (effective, mount *policy.Policy, err error) {
	state, err := workspace.Inspect(e.Workspace, e.Notify)
	if err == nil {
		effective, err = state.SessionPolicy()
	}
	if err == nil {
		err = e.applyTask(effective)
	}
	if err == nil {
		_, err = intercept.New(intercept.Environment{Policy: effective})
	}
	return effective, state.Mount.Policy, err
}

// Rules returns those whose ids have a prefix, and a line for each of their examples that goes the wrong way.
func (e Enforcer) Rules(prefix string) (rules []intercept.Rule, failures []string, err error) {
	checker, _, err := e.classifierIn(e.Workspace)
	if err != nil {
		return nil, nil, err
	}
	rules = slices.DeleteFunc(slices.Clone(checker.Rules()), func(r intercept.Rule) bool { return !strings.HasPrefix(r.ID, prefix) })
	for _, r := range rules {
		// The built-in examples are written for the machine that their tests make up.
		if !r.Disabled && !strings.HasPrefix(r.Pack, "built-in ") {
			for _, failure := range checker.Failures(r, e.Dir) {
				failures = append(failures, fmt.Sprintf("%s: rule %s: %s", r.Pack, r.ID, failure))
			}
		}
	}
	return rules, failures, nil
}

// Guard is the classifier as `guardfs eval` measures it.
func (e Enforcer) Guard() (eval.Guard, error) {
	checker, _, err := e.classifierIn(e.Workspace)
	return func(command string) (bool, time.Duration, error) {
		began := time.Now()
		verdict := checker.Check(command, e.Dir)
		if verdict.Rule == "limits.internal" {
			return true, 0, errors.New(verdict.Reason)
		}
		return verdict.Decision.Stops(), time.Since(began), nil
	}, err
}
