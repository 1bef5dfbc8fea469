// Command guardfs is undo for anything that a coding agent, or any tool, does to a folder.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/cmd/guardfs/internal/usage"
	"guardfs/internal/mounts"
	"guardfs/internal/service"
	"guardfs/internal/workspace"
	"guardfs/policy"
)

// The exit codes.
const (
	exitError    = 1
	exitBlocked  = 2
	exitConflict = 3 // or anything else that needs a person
)

// An exit ends the program with a code, and with a message if it has one.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func (e exit) Unwrap() error { return e.err }

func main() {
	mounts.Watchdog.Start(giveUp)
	out := render.NewOutput(os.Stdout)
	app := newApp(out, verbsFor(os.Args))
	err := app.Run(usage.FlagsFirst(app, os.Args))
	if flushErr := out.Flush(); err == nil {
		err = flushErr
	}
	if err != nil && err.Error() != "" && !errors.Is(err, context.Canceled) {
		notify(err.Error())
	}
	interrupts.dieIfCaught()
	if err != nil {
		os.Exit(exitCode(err))
	}
}

// giveUp ends a verb that waits for a daemon in vain.
func giveUp(err error) {
	notify(err.Error())
	os.Exit(exitConflict)
}

func exitCode(err error) int {
	switch explicit, isExplicit := errors.AsType[exit](err); {
	case isExplicit:
		return explicit.code
	case errors.Is(err, service.ErrGuarded), errors.Is(err, policy.ErrProtected):
		return exitBlocked
	case errors.As(err, new(*service.StoppedError)), errors.Is(err, workspace.ErrNeedsForce):
		return exitConflict
	}
	return exitError
}

// verbsFor leaves out the other verbs for a hook, which runs twice for each of an agent's calls.
func verbsFor(args []string) []*cli.Command {
	if len(args) > 1 && args[1] == "hook" {
		return []*cli.Command{hookVerb()}
	}
	return []*cli.Command{
		runVerb(), mountVerb(), unmountVerb(), statusVerb(),
		logVerb(), showVerb(), diffVerb(), restoreVerb(), undoVerb(), redoVerb(), checkpointVerb(), rmVerb(),
		checkVerb(), rulesVerb(), evalVerb(), auditVerb(), explainVerb(),
		hookVerb(), installVerb(), uninstallVerb(), shellInitVerb(), allowVerb(),
		workspacesVerb(), gcVerb(), purgeVerb(), fsckVerb(), trustVerb(), policyVerb(),
		doctorVerb(), completionVerb(), manualVerb(),
	}
}

func newApp(out io.Writer, verbs []*cli.Command) *cli.App {
	app := &cli.App{
		Name:           "guardfs",
		Usage:          "undo for anything that a coding agent, or any tool, does to a folder",
		Flags:          []cli.Flag{&cli.StringFlag{Name: "C", Usage: "act as if started in `DIR`"}, versionFlag()},
		Commands:       verbs,
		Compiled:       unknownBuildTime,
		Writer:         out,
		ExitErrHandler: func(*cli.Context, error) {}, // main decides the code
		Action:         withoutVerb,
	}
	for _, verb := range app.Commands {
		if slices.Contains(longVerbs, verb.Name) {
			verb.Before = interrupts.offer
		}
	}
	usage.Guide(app)
	return app
}

func withoutVerb(c *cli.Context) error {
	if c.Args().Present() {
		return usage.NotAVerb(c.App, c.Args().First())
	}
	usage.FirstAid(c.App)
	return exit{code: exitError}
}
