// Package usage is the command line apart from what its verbs do: the order of arguments, complaints about them, help,
// the man page and Tab completion. All of it follows from the verbs' own definitions, so none of it can drift from them.
package usage

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
)

const firstAid = `Just lost something? These destroy nothing:
  guardfs restore          browse and search what happened, and pick
  guardfs log              what happened, newest first
  guardfs undo             take back the newest step
  guardfs log --deleted    find a deleted file; add a pattern such as '*.sql'
  guardfs restore PATH     bring back one file or folder

It keeps only what happens under its guard:
  guardfs run -- COMMAND   guard an agent, a shell or any other command
`

// verbGroups orders the overview. A verb that is in no group is listed last.
var verbGroups = []struct {
	title string
	names []string
}{
	{"Find and recover", []string{"log", "show", "diff", "restore", "undo", "redo", "checkpoint"}},
	{"Guard a folder", []string{"run", "mount", "unmount", "status", "rm", "doctor"}},
	{"Stop commands that cannot be undone", []string{"install", "uninstall", "shell-init", "check", "allow", "audit", "explain", "rules", "hook", "eval"}},
	{"Settings and the store", []string{"policy", "trust", "workspaces", "gc", "purge", "fsck"}},
}

// Guide gives the app its own help and its own complaints, in place of the library's.
func Guide(app *cli.App) {
	app.OnUsageError = func(c *cli.Context, err error, _ bool) error { return Error(c, err) }
	for _, verb := range app.Commands {
		verb.OnUsageError, verb.HideHelpCommand = app.OnUsageError, true // a file may be called "help"
	}
	app.Before = checkHelpTopic
	cli.HelpPrinter = func(out io.Writer, _ string, topic any) {
		if verb, ok := topic.(*cli.Command); ok && verb.Name != "help" {
			printVerbHelp(out, verb)
		} else {
			printOverview(out, app)
		}
	}
}

func checkHelpTopic(c *cli.Context) error {
	if name, topic := c.Args().First(), c.Args().Get(1); (name == "help" || name == "h") && topic != "" && c.App.Command(topic) == nil {
		return NotAVerb(c.App, topic)
	}
	return nil
}

// FirstAid is for a call with no verb. The list of verbs would push it off a small screen.
func FirstAid(app *cli.App) {
	fmt.Fprintf(app.Writer, "%s: %s\n\n%s\n`guardfs help` lists every verb.\n", app.Name, app.Usage, firstAid)
}

func printOverview(out io.Writer, app *cli.App) {
	fmt.Fprintf(out, "%s: %s\n\n%s", app.Name, app.Usage, firstAid)
	rest := slices.DeleteFunc(app.VisibleCommands(), func(verb *cli.Command) bool { return verb.Name == "help" })
	printVerb := func(verb *cli.Command) { printHanging(out, fmt.Sprintf("  %-11s ", verb.Name), verb.Usage) }
	for _, group := range verbGroups {
		fmt.Fprintf(out, "\n%s:\n", group.title)
		for _, name := range group.names {
			if at := slices.Index(rest, app.Command(name)); at >= 0 {
				printVerb(rest[at])
				rest = slices.Delete(rest, at, at+1)
			}
		}
	}
	fmt.Fprint(out, "\nOther:\n")
	for _, verb := range rest {
		printVerb(verb)
	}
	printFlagHelp(out, "Before the verb", app.VisibleFlags())
	fmt.Fprintln(out, "\n`guardfs help VERB` gives a verb's flags, and an example.")
}

func printVerbHelp(out io.Writer, verb *cli.Command) {
	printHanging(out, "guardfs "+verb.Name+": ", verb.Usage)
	fmt.Fprintf(out, "\nUsage: %s\n\n", strings.TrimSpace("guardfs "+verb.Name+" [FLAG...] "+verb.ArgsUsage))
	for line := range strings.SplitSeq(verb.Description, "\n") {
		// What is to be pasted, or is laid out with spaces, stays on its line.
		if strings.HasPrefix(line, "Example: ") || strings.Contains(line, "  ") {
			fmt.Fprintln(out, line)
		} else {
			printHanging(out, "", line)
		}
	}
	printFlagHelp(out, "Flags", verb.VisibleFlags())
}

// helpOf takes the library's line for a flag apart, which has its names and its default.
func helpOf(flag cli.Flag) (names, usage string) {
	names, usage, _ = strings.Cut(flag.String(), "\t")
	return names, strings.TrimSuffix(usage, " (default: false)")
}

// ownFlags leaves out the library's --help.
func ownFlags(flags []cli.Flag) []cli.Flag {
	return slices.DeleteFunc(flags, func(flag cli.Flag) bool { return flag == cli.HelpFlag })
}

func printFlagHelp(out io.Writer, title string, flags []cli.Flag) {
	if flags = ownFlags(flags); len(flags) == 0 {
		return
	}
	fmt.Fprintf(out, "\n%s:\n", title)
	width := slices.Max(render.Each(flags, func(flag cli.Flag) int { return strings.Index(flag.String(), "\t") }))
	for _, flag := range flags {
		names, usage := helpOf(flag)
		printHanging(out, fmt.Sprintf("  %-*s  ", width, names), usage)
	}
}

// printHanging fills prose to the usual width, beside a label.
func printHanging(out io.Writer, label, prose string) {
	line := label
	for i, word := range strings.Fields(prose) {
		if i > 0 && uniseg.StringWidth(line+word) >= render.UsualColumns {
			fmt.Fprintln(out, line)
			line = strings.Repeat(" ", len(label))
		} else if i > 0 {
			line += " "
		}
		line += word
	}
	fmt.Fprintln(out, line)
}
