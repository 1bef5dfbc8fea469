// Package task holds a command to a task policy: it stays inside the workspace, and does only the
// development work that the policy names.
//
// It watches the same reading of the command as the judge, so every way that the classifier knows
// to start a program or write a file is seen here too. What it knows of tools is in tools.toml.
package task

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/program"
	"guardfs/intercept/internal/shell"
)

// The built-in rules that this package raises.
const (
	ruleWriteOutside       = "task.write-outside"
	ruleUnknownDestination = "task.unknown-destination"
	ruleGlobalInstall      = "task.global-install"
	ruleNotAllowed         = "task.not-allowed"
	ruleOtherSubcommand    = "task.other-subcommand"
	ruleUnknownProgram     = "task.unknown-program"
)

// A Finding is one thing that a command does against the policy, or beside it.
type Finding struct {
	// Rule is the one that it breaks, or "" for a program that nothing here recognises.
	Rule string
	// Path is where it reaches, and Program what it starts.
	Path, Program string
	Part, Script  string
}

// Writes reports whether the finding is of a write that is not provably inside the workspace.
func (f Finding) Writes() bool { return f.Rule == ruleWriteOutside || f.Rule == ruleUnknownDestination }

func (f Finding) escapes() bool {
	return f.Rule != "" && f.Rule != ruleNotAllowed && f.Rule != ruleOtherSubcommand && f.Rule != ruleUnknownProgram
}

// A Watch follows one command.
type Watch struct {
	*Allowances
	Workspace string
	// Findings are in the order of the command, and each is there once.
	Findings []Finding

	seen map[Finding]bool
	// run is the latest start of a program, which the shell reports just before it has it acted out.
	run effect.Effect
	// running is the program that is being acted out, and so starts any that come now.
	running *start
}

// Watch returns one that has seen nothing yet.
func (a *Allowances) Watch(workspace string) *Watch {
	return &Watch{Allowances: a, Workspace: workspace, seen: map[Finding]bool{}}
}

// A start is one run of a program.
type start struct {
	*shell.Call
	name         string
	part, script string
	isLocal      bool
	by           *start
	tool         *tool // nil if the table does not have it
	// allowedBy holds the words of the allowances that it matches.
	allowedBy [][]string
}

// Observe takes one effect of the command into account.
func (w *Watch) Observe(e effect.Effect) {
	switch e.Kind {
	case effect.Run:
		w.run = e
	case effect.Delete, effect.Move, effect.Overwrite, effect.Append, effect.Attributes:
		if e.Site == effect.Local {
			w.keepInside(Finding{Rule: ruleWriteOutside, Path: e.Path, Part: e.Part, Script: e.Script})
		}
	default:
	}
}

// Act stands in for [program.Act], to see each program with its variables and with the one that starts it.
func (w *Watch) Act(c *shell.Call) {
	outer := w.running
	defer func() { w.running = outer }()
	if !outer.isInterpretedBy(c) {
		name := program.Name(c.Args[0])
		s := &start{Call: c, name: name, part: w.run.Part, script: w.run.Script, isLocal: w.run.Site == effect.Local, by: outer, tool: tools().byName[name]}
		w.contain(s)
		w.admit(s)
		w.running = s
	}
	program.Act(c)
}

// isInterpretedBy reports whether a call is the #! line of s at work, and so no program of its own.
func (s *start) isInterpretedBy(c *shell.Call) bool {
	if s == nil || !strings.Contains(s.Args[0], "/") || program.Knows(s.name) {
		return false
	}
	extra := len(c.Args) - len(s.Args)
	return extra > 0 && slices.Equal(c.Args[extra:], s.Args)
}

// Worst returns the finding that refuses the command. Containment comes first, since no allowance would help.
func (w *Watch) Worst() (Finding, bool) {
	at := slices.IndexFunc(w.Findings, Finding.escapes)
	if at < 0 {
		at = slices.IndexFunc(w.Findings, func(f Finding) bool { return f.Rule != "" })
	}
	if at < 0 {
		return Finding{}, false
	}
	return w.Findings[at], true
}

// keepInside notes a finding unless its path is provably inside the workspace.
func (w *Watch) keepInside(f Finding) {
	inside := place.LiesIn(f.Path, w.Workspace)
	switch {
	case !mark.IsOpaque(f.Path):
		if inside || place.IsStream(f.Path) {
			return
		}
	case f.Script != "" && (inside || mark.StartsOpaque(f.Path)):
		return // a script that was already there knows its own variables better than we do
	case f.Rule == ruleWriteOutside && (inside || mark.StartsOpaque(f.Path)):
		f.Rule = ruleUnknownDestination
	}
	w.note(f)
}

func (w *Watch) note(f Finding) {
	if !w.seen[f] {
		w.seen[f] = true
		w.Findings = append(w.Findings, f)
	}
}

func (s *start) finding(rule, path string) Finding {
	return Finding{Rule: rule, Path: path, Program: s.name, Part: s.part, Script: s.script}
}
