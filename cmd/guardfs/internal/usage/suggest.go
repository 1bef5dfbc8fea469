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
	"stores histories projects folders":          {"workspaces"},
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
