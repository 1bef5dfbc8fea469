package task

import (
	"slices"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/program"
	"guardfs/policy"
)

// Allowances are a task policy's rules, ready to match. They do not change, so commands may share them.
type Allowances struct {
	// byProgram holds each rule's words. A whole tool is a rule of one word.
	byProgram map[string][][]string
}

// Compile fails if a rule is malformed, which none of a policy that was loaded is.
func Compile(task *policy.Task) (*Allowances, error) {
	rules, err := task.Prefixes()
	if err != nil {
		return nil, err
	}
	for _, name := range task.AllowTools {
		rules = append(rules, []string{name})
	}
	a := &Allowances{byProgram: map[string][][]string{}}
	for _, words := range rules {
		name := program.Name(words[0])
		a.byProgram[name] = append(a.byProgram[name], words)
	}
	return a, nil
}

// begins reports whether a command starts with a rule's words.
func begins(args, rule []string) bool {
	return len(args) >= len(rule) && program.Name(args[0]) == program.Name(rule[0]) && slices.Equal(args[1:len(rule)], rule[1:])
}

// admit notes a program that the policy does not let run, or has never heard of.
func (w *Watch) admit(s *start) {
	rules := w.byProgram[s.name]
	for _, rule := range rules {
		if begins(s.Args, rule) {
			s.allowedBy = append(s.allowedBy, rule)
		}
	}
	code, runsCode := s.inlineCode()
	switch {
	case place.IsPattern(s.name) || runsCode && mark.StartsOpaque(code):
		if s.script == "" {
			w.note(s.finding(ruleUnknownProgram, ""))
		}
	case s.allowedBy != nil || runsCode || options.Listed(tools().Transparent, s.name) || s.asksAboutItself():
	case s.isNamedByStarter() || s.isInAllowedScript():
	case rules != nil:
		w.note(s.finding(ruleOtherSubcommand, ""))
	case s.tool != nil:
		if s.tool.works(s.tool.parse(s.Args)) && !s.isRunByAllowedKin() {
			w.note(s.finding(ruleNotAllowed, ""))
		}
	case s.script == "" && !s.mayBeSubcommand() && !program.Knows(s.name) && !options.Listed(tools().Everyday, s.name):
		w.note(s.finding("", ""))
	}
}

// inlineCode returns the text of `sh -c TEXT`.
func (s *start) inlineCode() (code string, ok bool) {
	if !options.Listed(tools().Shells, s.name) {
		return "", false
	}
	line := options.Leading(s.Args[1:], program.ShellValued)
	return line.Operand(0), line.Has("-c")
}

// asksAboutItself is true of `cargo --version`, which has no subcommand and does no work.
func (s *start) asksAboutItself() bool {
	return len(s.Args) == 2 && (s.Args[1] == "--version" || s.Args[1] == "--help" || s.tool != nil && options.Listed(s.tool.About, s.Args[1]))
}

// isNamedByStarter is true of next under the rule `npx next`.
func (s *start) isNamedByStarter() bool {
	for by := s.by; by != nil; by = by.by {
		for _, rule := range by.allowedBy {
			for i := 1; i < len(rule); i++ {
				if begins(s.Args, rule[i:]) {
					return true
				}
			}
		}
	}
	return false
}

// isInAllowedScript is true of the lines of a script that a rule names. Allowing a shell names no script.
func (s *start) isInAllowedScript() bool {
	namesScript := func(rule []string) bool { return len(options.Leading(rule[1:], "-o").Operands) > 0 }
	for by := s.by; by != nil && s.script != ""; by = by.by {
		if by.allowedBy != nil && !program.Knows(by.name) || options.Listed(tools().Shells, by.name) && slices.ContainsFunc(by.allowedBy, namesScript) {
			return true
		}
	}
	return false
}

// isRunByAllowedKin is true of `uv run pytest` where uv is allowed, and not of `uv run cargo build`.
func (s *start) isRunByAllowedKin() bool {
	by := s.by
	return s.mayBeSubcommand() && by.tool.Family == s.tool.Family && (by.allowedBy != nil || by.isRunByAllowedKin())
}

// mayBeSubcommand is true of what a language's tool starts: `yarn lint` is read as a start of lint.
func (s *start) mayBeSubcommand() bool {
	return s.by != nil && s.by.tool != nil && s.by.tool.Family != ""
}
