package usage

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
)

// FlagsFirst moves a verb's flags ahead of its arguments, where the parser
// looks for them. What follows `--`, or run's command, stays as it is.
func FlagsFirst(app *cli.App, args []string) []string {
	at := 1
	for at < len(args) && strings.HasPrefix(args[at], "-") {
		if isHelpFlag(args[at]) && at+1 < len(args) {
			return slices.Concat(args[:at], []string{"help"}, args[at+1:])
		}
		if at++; takesValue(app.Flags, args[at-1]) {
			at++
		}
	}
	if at >= len(args) {
		return args
	}
	verb := app.Command(args[at])
	if verb == nil {
		return args
	}
	flags, operands := slices.Clone(args[:at+1]), []string{"--"}
	for rest := args[at+1:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(flags, operands, rest[1:])
		case isHelpFlag(arg):
			return append(slices.Clone(args[:at+1]), arg) // the parser would take an argument for the topic
		case arg != "-" && strings.HasPrefix(arg, "-"):
			if flags = append(flags, arg); takesValue(verb.Flags, arg) {
				if rest = rest[1:]; len(rest) == 0 {
					return flags // the parser reports the missing value
				}
				flags = append(flags, rest[0])
			}
		case verb.Name == "run":
			return slices.Concat(flags, operands, rest)
		default:
			operands = append(operands, arg)
		}
	}
	return append(flags, operands...)
}

func isHelpFlag(arg string) bool { return arg == "--help" || arg == "-h" || arg == "-help" }

// flagNamed returns the flag that an argument names, or nil.
func flagNamed(flags []cli.Flag, arg string) cli.Flag {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), strings.TrimLeft(arg, "-")) {
			return flag
		}
	}
	return nil
}

func takesValue(flags []cli.Flag, arg string) bool {
	flag, known := flagNamed(flags, arg).(cli.DocGenerationFlag)
	return known && flag.TakesValue()
}

// AtMost fails if a verb has more arguments than it takes.
func AtMost(c *cli.Context, count int) error {
	if c.NArg() > count {
		return Error(c, fmt.Errorf("unexpected argument %s", text.Quote(c.Args().Get(count))))
	}
	return nil
}

// NonEmpty fails if a flag was given as "", which an unset shell variable does.
// Reading that as no flag at all would act on something else.
func NonEmpty(c *cli.Context, names ...string) error {
	for _, name := range names {
		if c.IsSet(name) && c.String(name) == "" {
			return Error(c, fmt.Errorf("--%s needs a value", name))
		}
	}
	return nil
}

// NamesShell fails unless the verb's one argument is a shell that guardfs has scripts for.
func NamesShell(c *cli.Context) error {
	if c.NArg() <= 1 && !slices.Contains([]string{"bash", "zsh", "fish"}, c.Args().First()) {
		return Error(c, errors.New("name the shell: bash, zsh or fish"))
	}
	return AtMost(c, 1)
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// synonyms lead from some words that other tools use to what people mean by them here. No word is in two keys.
type synonyms map[string][]string

var verbSynonyms = synonyms{
	"undelete recover unrm rescue get checkout":   {"log --deleted", "restore PATH"},
	"revert rollback reset rewind back":           {"undo", "restore PATH"},
	"history hist steps reflog versions timeline": {"log"},
	"ls list":                        {"log", "log --deleted"},
	"find search deleted trash lost": {"log --deleted"},
	"start init watch guard protect enable exec": {"run -- COMMAND", "mount"},
	"stop disable umount":                        {"unmount"},
	"snapshot save tag commit backup":            {"checkpoint NAME"},
	"delete remove del":                          {"rm PATH"},
	"clean cleanup prune expire":                 {"gc"},
	"verify repair":                              {"fsck"},
	"info st":                                    {"status"},
	"config settings":                            {"policy"},
}

var flagSynonyms = synonyms{
	"n dry simulate preview noop":   {"dry-run"},
	"f y yes force overwrite":       {"force", "yes"},
	"a v verbose full long":         {"all"},
	"o out output into dest target": {"to"},
	"d removed lost":                {"deleted", "delete"},
	"count max max-count last":      {"limit"},
	"after from":                    {"since", "step"},
	"fix":                           {"repair"},
}

func meantBy(word string, known synonyms) []string {
	for words, meant := range known {
		if slices.Contains(strings.Fields(words), word) {
			return slices.Clone(meant)
		}
	}
	return nil
}

// NotAVerb says what may have been meant by a word in the place of the verb.
func NotAVerb(app *cli.App, word string) error {
	meant := meantBy(strings.ToLower(word), verbSynonyms)
	if meant == nil {
		meant = text.Nearest(word, render.Each(app.VisibleCommands(), func(verb *cli.Command) string { return verb.Name }))
	}
	if len(meant) == 0 {
		return fmt.Errorf("%s is not a verb; `guardfs help` lists them, and `guardfs run -- COMMAND` guards a command", text.Quote(word))
	}
	return fmt.Errorf("%s is not a verb; did you mean `guardfs %s`?", text.Quote(word), strings.Join(meant, "` or `guardfs "))
}

// Error adds a next step to a complaint about the command line, and puts the parser's own in plain words.
func Error(c *cli.Context, err error) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		err = notAFlag(c, name)
	} else if name, bare := strings.CutPrefix(err.Error(), "flag needs an argument: -"); bare {
		err = fmt.Errorf("%s needs a value", text.Quote(dashed(name)))
	} else if rest, unparsed := strings.CutSuffix(err.Error(), ": parse error"); unparsed {
		if complaint, name, found := strings.Cut(rest, " for flag -"); found {
			err = fmt.Errorf("%s for %s", complaint, dashed(name))
		}
	}
	if strings.HasSuffix(err.Error(), "?") {
		return err
	}
	return fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
}

func namesOfFlags(flags []cli.Flag) (names []string) {
	for _, flag := range flags {
		names = append(names, flag.Names()...)
	}
	return names
}

func notAFlag(c *cli.Context, name string) error {
	own := namesOfFlags(c.Command.VisibleFlags())
	meant := slices.DeleteFunc(meantBy(name, flagSynonyms), func(flag string) bool { return !slices.Contains(own, flag) })
	if len(meant) == 0 {
		meant = text.Nearest(name, own)
	}
	var takers []string
	for _, verb := range c.App.VisibleCommands() {
		if slices.Contains(namesOfFlags(verb.VisibleFlags()), name) {
			takers = append(takers, verb.Name)
		}
	}
	unknown, hasVerb := text.Quote(dashed(name))+" is not a flag of `"+c.Command.HelpName+"`", c.App.Command(c.Command.Name) != nil
	switch {
	case name == "C":
		return errors.New("-C goes before the verb, as in `guardfs -C DIR " + c.Command.Name + "`")
	case !hasVerb && len(takers) > 0:
		return fmt.Errorf("%s goes after the verb", dashed(name))
	case len(meant) > 0:
		return fmt.Errorf("%s; did you mean %s?", unknown, strings.Join(render.Each(meant, dashed), " or "))
	case len(takers) > 0 && len(takers) <= 3:
		return fmt.Errorf("%s, but of `guardfs %s`", unknown, strings.Join(takers, "` and `guardfs "))
	}
	return errors.New(unknown)
}
