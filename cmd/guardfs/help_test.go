package main

import (
	"bufio"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
)

// parseOnly takes a command line as far as its verb's action. It returns that verb, and what was printed.
func parseOnly(args ...string) (reached, printed string, err error) {
	var printedText strings.Builder
	out := bufio.NewWriter(&printedText)
	verbs := verbsFor(nil)
	for _, verb := range verbs {
		verb.Action = func(c *cli.Context) error {
			if reached = verb.Name; verb.ArgsUsage == "" {
				return usage.AtMost(c, 0)
			}
			return nil
		}
	}
	app := newApp(out, verbs)
	err = app.Run(usage.FlagsFirst(app, args))
	out.Flush()
	return reached, printedText.String(), err
}

// guardfsCallsIn returns the arguments of each call of guardfs in a shell command.
func guardfsCallsIn(t *testing.T, command string) (calls [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "guardfs" {
			args, err := expand.Fields(nil, call.Args...)
			if err != nil {
				t.Fatalf("%s: %v", command, err)
			}
			calls = append(calls, args)
		}
		return true
	})
	return calls
}

func TestEachVerbsHelpHasAnExampleThatParses(t *testing.T) {
	for _, verb := range verbsFor(nil) {
		_, help, err := parseOnly("guardfs", verb.Name, "--help")
		if err != nil {
			t.Fatalf("%s --help: %v", verb.Name, err)
		}
		var shown []string
		for line := range strings.Lines(help) {
			example, isExample := strings.CutPrefix(line, "Example: ")
			if !isExample {
				continue
			}
			for _, args := range guardfsCallsIn(t, example) {
				reached, _, err := parseOnly(args...)
				if shown = append(shown, reached); err != nil {
					t.Errorf("%q: %v", args, err)
				}
			}
		}
		if !slices.Contains(shown, verb.Name) {
			t.Errorf("no example uses %s:\n%s", verb.Name, help)
		}
	}
}

func TestOverviewNamesEachVerbOnceAndFitsATerminal(t *testing.T) {
	_, overview, err := parseOnly("guardfs", "--help")
	if err != nil {
		t.Fatal(err)
	}
	for _, verb := range verbsFor(nil) {
		if !verb.Hidden && strings.Count(overview, "\n  "+verb.Name+" ") != 1 {
			t.Errorf("want %s once in:\n%s", verb.Name, overview)
		}
	}
	for line := range strings.SplitSeq(overview, "\n") {
		if len(line) > render.UsualColumns {
			t.Errorf("too long: %s", line)
		}
	}
}

func TestSuggestedCommandsParse(t *testing.T) {
	for _, word := range strings.Fields("undelete revert history ls find init stop snapshot remove prune verify info config") {
		_, _, err := parseOnly("guardfs", word)
		commands := regexp.MustCompile("(?:mean|or) `(guardfs .*?)`").FindAllStringSubmatch(fmt.Sprint(err), -1)
		if len(commands) == 0 {
			t.Errorf("nothing is suggested for %s", word)
		}
		for _, command := range commands {
			if reached, _, err := parseOnly(strings.Fields(command[1])...); reached == "" || err != nil {
				t.Errorf("%s, for %s: %v", command[1], word, err)
			}
		}
	}
}
