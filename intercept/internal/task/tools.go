package task

import (
	"bytes"
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
)

//go:embed tools.toml
var toolsFile []byte

// A table is tools.toml, which says what each key means.
type table struct {
	Transparent, Shells, Elevators, Everyday string

	Tools  []*tool `toml:"tool"`
	byName map[string]*tool
}

type tool struct {
	Names, Family         string
	About, Valued, Enters string
	OneDash               bool `toml:"one_dash"`
	Switches              map[string]string
	Work, Reads           patterns
	Reaches               []reach `toml:"reach"`
}

// A reach is one way in which a tool acts on a place that its arguments choose.
type reach struct {
	When, Unless       patterns
	Options, Variables string
	Settings           string
	From               int
	Last, Here         bool
	Required, Anywhere bool
	Environment, Rule  string
}

// tools is read at its first use, so that it costs nothing where there is no task policy.
var tools = sync.OnceValue(func() *table {
	t := &table{byName: map[string]*tool{}}
	if err := toml.NewDecoder(bytes.NewReader(toolsFile)).DisallowUnknownFields().Decode(t); err != nil {
		panic(err) // the tests read it
	}
	t.Everyday = strings.Join(strings.Fields(t.Everyday), " ")
	for _, tool := range t.Tools {
		valued := tool.Valued + " " + tool.Enters
		for _, r := range tool.Reaches {
			valued += " " + r.Options
		}
		tool.Valued = strings.Join(strings.Fields(valued), " ")
		for name := range strings.FieldsSeq(tool.Names) {
			t.byName[name] = tool
		}
	}
	return t
})

// parse sorts a tool's arguments.
func (t *tool) parse(args []string) options.Line {
	args = slices.Clone(args[1:])
	if len(args) > 0 && strings.HasPrefix(args[0], "+") {
		args = args[1:] // a toolchain, as in cargo +nightly
	}
	for i, arg := range args {
		if t.OneDash && len(arg) > 1 && arg[0] == '-' && arg[1] != '-' {
			args[i] = "-" + arg
		}
	}
	line := options.Parse(args, t.Valued)
	for i, option := range line.Options {
		line.Options[i].Value = strings.TrimPrefix(option.Value, "=") // -C=dir
	}
	return line
}

// works reports whether a call installs, builds, tests or runs the project.
func (t *tool) works(line options.Line) bool {
	return t.Work.fit(line, true) && !t.Reads.fit(line, false)
}

// patterns describe calls of one tool. One of them must fit.
type patterns []string

// fit takes an operand that is not known for any word if it is wary, and otherwise for none.
func (ps patterns) fit(line options.Line, wary bool) bool {
	return slices.ContainsFunc(ps, func(pattern string) bool {
		next := 0
		for word := range strings.FieldsSeq(pattern) {
			choices := strings.Split(word, "|")
			if word[0] == '-' {
				if !slices.ContainsFunc(line.Options, func(o options.Option) bool { return isAmong(o, choices) }) {
					return false
				}
				continue
			}
			if next >= len(line.Operands) {
				return false
			}
			operand := line.Operands[next]
			if next++; !slices.ContainsFunc(choices, func(choice string) bool { return spells(choice, operand) }) && (!wary || !mark.In(operand)) {
				return false
			}
		}
		return true
	})
}

func isAmong(o options.Option, choices []string) bool {
	return o.Value != "false" && slices.Contains(choices, o.Name) || slices.Contains(choices, o.Name+"="+o.Value)
}

func spells(choice, word string) bool {
	start, isOpen := strings.CutSuffix(choice, "*")
	return choice == word || isOpen && strings.HasPrefix(word, start)
}

// contain notes where a tool of the table would reach outside the workspace.
func (w *Watch) contain(s *start) {
	if s.tool == nil || s.asksAboutItself() {
		return
	}
	line := s.tool.parse(s.Args)
	for variable, option := range s.tool.Switches {
		if value := strings.ToLower(s.Getenv(variable)); !slices.Contains([]string{"", "0", "false", "no"}, value) {
			line.Options = append(line.Options, options.Option{Name: option})
		}
	}
	if s.tool.Reads.fit(line, false) {
		return
	}
	entered := s.Call
	for _, dir := range line.Values(s.tool.Enters) {
		entered = entered.In(dir)
	}
	for _, r := range s.tool.Reaches {
		switch {
		case r.Unless.fit(line, false):
		case r.When == nil || r.When.fit(line, false):
			w.containReach(s, r, line, entered)
		case r.Required && s.script == "" && r.When.fit(line, true):
			w.note(s.finding(ruleUnknownProgram, "")) // `git $VERB` may be a push
		}
	}
	if s.isLocal && s.tool.works(line) {
		w.keepInside(s.finding(ruleWriteOutside, entered.Dir))
	}
}

func (w *Watch) containReach(s *start, r reach, line options.Line, entered *shell.Call) {
	if !s.isLocal && !r.Anywhere {
		return
	}
	paths := r.paths(s.Call, entered, line, s.tool.Enters)
	if len(paths) == 0 && (r.Required || r.Environment != "" && w.hasOuterEnvironment(s, r.Environment)) {
		w.note(s.finding(cmp.Or(r.Rule, ruleGlobalInstall), ""))
	}
	for _, path := range paths {
		w.keepInside(s.finding(cmp.Or(r.Rule, ruleWriteOutside), path))
	}
}

// paths returns the destinations that a call names, resolved.
func (r reach) paths(c, entered *shell.Call, line options.Line, enters string) (paths []string) {
	for _, option := range line.Options {
		if option.Is(r.Options) && option.Is(enters) {
			paths = append(paths, entered.Dir)
		} else if option.Is(r.Options) {
			paths = append(paths, entered.Target(option.Value))
		}
	}
	for name := range strings.FieldsSeq(r.Variables) {
		for path := range strings.FieldsFuncSeq(c.Getenv(name), func(c rune) bool { return c == ':' }) {
			paths = append(paths, entered.Target(path))
		}
	}
	for _, setting := range slices.Concat(line.Operands, line.Values("-c --config")) {
		if name, path, ok := strings.Cut(setting, "="); ok && options.Listed(r.Settings, strings.TrimSpace(name)) {
			paths = append(paths, entered.Target(strings.Trim(path, ` "'`)))
		}
	}
	var operands []string
	if r.Last && len(line.Operands) > 1 {
		operands = line.After(len(line.Operands) - 1)
	} else if r.From > 0 {
		operands = line.After(r.From - 1)
	}
	for _, operand := range operands {
		if r.Last && !c.Disk().IsDir(entered.Target(operand)) {
			paths = append(paths, entered.Path(operand)) // a link that is there is replaced, not followed
		} else {
			paths = append(paths, entered.Target(operand))
		}
	}
	if r.Here && len(paths) == 0 {
		paths = append(paths, entered.Dir)
	}
	return paths
}

// hasOuterEnvironment reports whether the command shows that an installer belongs to an environment
// outside the workspace: by its path or its interpreter's, by sudo, or by the variable that activates one.
func (w *Watch) hasOuterEnvironment(s *start, variable string) bool {
	for by := s; by != nil; by = by.by {
		if by.tool != nil && by.tool.Family == s.tool.Family && strings.Contains(by.Args[0], "/") {
			// An environment's python is a symlink to the system's, so that is not followed.
			return !place.LiesIn(by.Path(by.Args[0]), w.Workspace)
		}
		if options.Listed(tools().Elevators, by.name) {
			return true
		}
	}
	// An activation script may choose between spellings of its own folder, which leaves it unknown.
	active := s.Getenv(variable)
	return active != "" && !mark.IsOpaque(active) && !place.LiesIn(s.Target(active), w.Workspace)
}
