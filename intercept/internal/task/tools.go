package task

import (
	"bytes"
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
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
