package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/mounts"
	"guardfs/journal/layout"
)

// The verbs and the flag that tell of the program itself.

func manualVerb() *cli.Command {
	return &cli.Command{
		Name: "manual", Usage: "print the help of all verbs as a man page",
		Description: "Example: guardfs manual | man -l -",
		Flags:       []cli.Flag{&cli.TimestampFlag{Name: "date", Layout: time.DateOnly, Hidden: true}},
		Action: func(c *cli.Context) error {
			if err := usage.AtMost(c, 0); err != nil {
				return err
			}
			date := ""
			if given := c.Timestamp("date"); given != nil {
				date = given.Format(time.DateOnly)
			}
			usage.Manual(c.App, buildVersion(), date)
			return nil
		},
	}
}

func completionVerb() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a script that has Tab complete verbs, flags, steps and the paths that can be restored", ArgsUsage: "bash|zsh|fish",
		Description: "In ~/.bashrc:                   eval \"$(guardfs completion bash)\"\n" +
			"In ~/.zshrc, after compinit:    eval \"$(guardfs completion zsh)\"\n" +
			"In ~/.config/fish/config.fish:  guardfs completion fish | source\n\n" +
			"Example: guardfs completion fish > ~/.config/fish/completions/guardfs.fish",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "answer", Hidden: true}},
		Action: completion,
	}
}

func completion(c *cli.Context) error {
	if !c.Bool("answer") {
		return usage.CompletionScript(c)
	}
	const patience = 3 * time.Second // for which a frozen mount may keep a shell waiting
	mounts.Watchdog.Pause()          // it would write over the line that is being typed
	time.AfterFunc(patience, func() { os.Exit(exitError) })
	return usage.AnswerTab(c)
}

// packagedVersion is set by scripts/package, through the linker.
var packagedVersion string

// unknownBuildTime keeps the library from taking the time of a file called guardfs in the current
// folder. In a mount that would cost every call a request, and in a frozen one it would hang.
var unknownBuildTime = time.Unix(0, 0)

// versionFlag stands in for the library's own, which needs the version worked out at every start.
func versionFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "version", Usage: "print the version, and how it was built", DisableDefaultText: true,
		Action: func(c *cli.Context, wanted bool) error {
			if !wanted {
				return nil
			}
			fmt.Fprintf(c.App.Writer, "guardfs %s (%s, %s/%s, store format %d)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH, layout.Format)
			return exit{code: 0}
		},
	}
}

// buildVersion falls back on what Go makes of the checkout: a tag, or a date and a commit.
func buildVersion() string {
	if packagedVersion != "" {
		return packagedVersion
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "unversioned"
}
