// Package usage is the command line apart from what its verbs do: the order of arguments, complaints about them, help,
// the man page and Tab completion. All of it follows from the verbs' own definitions, so none of it can drift from them.
package usage

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/policy"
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
	{"Settings and the store", []string{"policy", "trust", "gc", "purge", "fsck"}},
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

// A manPage writes roff. The library's App.ToMan does not serve: it leaves out each verb's arguments, description and
// example, and the program is built without it, since its Markdown renderer would be set up at every start of a hook.
type manPage struct{ out io.Writer }

// Manual prints the help of all verbs as a man page.
func Manual(app *cli.App, version, date string) {
	m := manPage{app.Writer}
	m.line(`.TH GUARDFS 1 "%s" "guardfs %s" "User Commands"`, date, roff(version))
	m.line(".nr HY 0\n.nh\n.ad l\n.SH NAME\nguardfs \\- %s", roff(app.Usage))
	m.line(".SH SYNOPSIS\n.B guardfs\n[\\fB\\-C\\fR \\fIDIR\\fR] \\fIVERB\\fR [\\fIFLAG\\fR...] [\\fIARGUMENT\\fR...]")
	m.line(".SH DESCRIPTION")
	m.prose("Under `guardfs run` or `guardfs mount`, whatever is deleted or overwritten in the workspace is kept first. " +
		"If you have just lost something, `guardfs log` lists what happened, `guardfs undo` reverses the newest step, " +
		"and `guardfs restore PATH` brings back one file or folder. All three destroy nothing.")
	m.line(".SH OPTIONS")
	m.flags(app.VisibleFlags())
	m.line(".SH VERBS")
	for _, verb := range app.VisibleCommands() {
		m.verb(verb)
	}
	m.line(".SH EXIT STATUS")
	m.item("0", "done")
	m.item("1", "an error, or bad usage")
	m.item("2", "blocked")
	m.item("3", "a conflict, or anything else that needs a person")
	m.prose("`guardfs run` exits with its command's status.")
	m.line(".SH FILES")
	m.item(roff(policy.StoreName)+"/", "in the workspace: its history, and the kept files")
	m.item(roff(policy.FileName), "in the workspace: its settings, which can only tighten the guard until `guardfs trust`")
	m.item(roff("~/.config/guardfs/config.toml"), "your own settings")
	m.line(".SH SEE ALSO\n.BR fusermount3 (1)")
}

func (m manPage) line(format string, args ...any) { fmt.Fprintf(m.out, format+"\n", args...) }

func (m manPage) verb(verb *cli.Command) {
	m.line(`.SS "%s"`, roff(strings.TrimSpace("guardfs "+verb.Name+" "+verb.ArgsUsage)))
	m.line("%s.", emphasised(strings.ToUpper(verb.Usage[:1])+verb.Usage[1:]))
	m.prose(verb.Description)
	m.flags(ownFlags(verb.VisibleFlags()))
}

func (m manPage) flags(flags []cli.Flag) {
	for _, flag := range flags {
		names, usage := helpOf(flag)
		m.item(roff(names), usage)
	}
}

func (m manPage) item(tag, text string) { m.line(".TP\n\\fB%s\\fR\n%s", tag, emphasised(text)) }

// prose fills each paragraph, unless it is an example or is laid out with spaces.
func (m manPage) prose(text string) {
	for paragraph := range strings.SplitSeq(strings.Trim(text, "\n"), "\n\n") {
		switch {
		case strings.TrimSpace(paragraph) == "":
		case strings.HasPrefix(paragraph, "Example") || strings.Contains(paragraph, "  "):
			m.line(".PP\n.EX\n%s\n.EE", roff(paragraph))
		default:
			m.line(".PP\n%s", emphasised(paragraph))
		}
	}
}

// emphasised sets in bold what help has in backquotes.
func emphasised(text string) string {
	return regexp.MustCompile(`\\\(ga(.*?)\\\(ga`).ReplaceAllString(roff(text), `\fB$1\fR`)
}

// roff escapes text, so that no line is taken for a request, and what is copied from the page works in a shell.
func roff(text string) string {
	escaped := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace(text)
	if strings.HasPrefix(escaped, ".") {
		return `\&` + escaped
	}
	return escaped
}
