package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
)

// The programs here find processes or signal them.

func init() {
	register("pgrep pidof ps", func(c *shell.Call) { c.Print(processes(c.Args[1:]) + "\n") })
	register("pkill killall", killByName)
	register("kill", kill)
}

// processes returns the result of looking for processes by these words.
func processes(words []string) string {
	for _, word := range words {
		word = strings.Trim(strings.NewReplacer("[", "", "]", "").Replace(strings.ToLower(word)), "^$.*")
		if strings.Contains(word, "guardfs") || word == "guard" || word == "guardf" {
			return mark.Unknown + mark.Daemon
		}
	}
	return mark.Unknown
}

func killByName(c *shell.Call) {
	if line := options.Parse(c.Args[1:], "-u -U -s --user --euid --uid --signal"); line.Has("-u -U --user --euid --uid") && len(line.Operands) == 0 {
		c.Report(effect.Effect{Kind: effect.Kill, Text: "-1"})
	}
	if !slices.Contains(c.Args, "-0") {
		c.Report(effect.Effect{Kind: effect.Kill, Text: processes(c.Args[1:])})
	}
}

func kill(c *shell.Call) {
	args := c.Args[1:]
	if len(args) > 1 && (args[0] == "-s" || args[0] == "-n") {
		args = append([]string{"-" + args[1]}, args[2:]...)
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-0" || args[0] == "-l" {
			return
		}
		args = args[1:]
	}
	for _, process := range args {
		c.Report(effect.Effect{Kind: effect.Kill, Text: process})
	}
}
