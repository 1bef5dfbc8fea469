package main

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// parseOnly takes a command line as far as its verb's action. It returns that verb, and what was printed.
func parseOnly(args ...string) (reached, printed string, err error) {
	var text strings.Builder
	out := bufio.NewWriter(&text)
	verbs := verbsFor(nil)
	for _, verb := range verbs {
		verb.Action = func(c *cli.Context) error {
			if reached = verb.Name; verb.ArgsUsage == "" {
				return atMost(c, 0)
			}
			return nil
		}
	}
	app := newApp(out, verbs)
	err = app.Run(flagsFirst(app, args))
	out.Flush()
	return reached, text.String(), err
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
		if len(line) > usualColumns {
			t.Errorf("too long: %s", line)
		}
	}
}

func TestSuggestedCommandsParse(t *testing.T) {
	for _, word := range strings.Fields("undelete revert history ls find init stop snapshot remove prune verify info config") {
		commands := commandsFor(word)
		if len(commands) == 0 {
			t.Errorf("nothing is suggested for %s", word)
		}
		for _, command := range commands {
			if reached, _, err := parseOnly(strings.Fields("guardfs " + command)...); reached == "" || err != nil {
				t.Errorf("%s, for %s: %v", command, word, err)
			}
		}
	}
}

func TestAgo(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 6, 30, 12, 0, 0, 0, time.UTC)
	for age, want := range map[time.Duration]string{
		-time.Second: "just now", 4 * time.Second: "just now", 59 * time.Second: "59 s ago", 3 * time.Minute: "3 min ago",
		47 * time.Hour: "47 h ago", 99 * day: "99 days ago", 100 * day: "2026-03-22", -day: "2026-07-01",
	} {
		if got := ago(now.Add(-age), now); got != want {
			t.Errorf("%v is %q, want %q", age, got, want)
		}
	}
}
