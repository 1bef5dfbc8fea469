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

// commandsFor returns what people mean by a word that other tools use.
func commandsFor(word string) []string {
	switch word {
	case "undelete", "recover", "unrm", "rescue", "get", "checkout":
		return []string{"log --deleted", "restore PATH"}
	case "revert", "rollback", "reset", "rewind", "back":
		return []string{"undo", "restore PATH"}
	case "history", "hist", "steps", "reflog", "versions", "timeline":
		return []string{"log"}
	case "ls", "list":
		return []string{"log", "log --deleted"}
	case "find", "search", "deleted", "trash", "lost":
		return []string{"log --deleted"}
	case "start", "init", "watch", "guard", "protect", "enable", "exec":
		return []string{"run -- COMMAND", "mount"}
	case "stop", "disable", "umount":
		return []string{"unmount"}
	case "snapshot", "save", "tag", "commit", "backup":
		return []string{"checkpoint NAME"}
	case "delete", "remove", "del":
		return []string{"rm PATH"}
	case "clean", "cleanup", "prune", "expire":
		return []string{"gc"}
	case "verify", "repair":
		return []string{"fsck"}
	case "info", "st":
		return []string{"status"}
	case "config", "settings":
		return []string{"policy"}
	}
	return nil
}

// flagsFor returns the flags that people may mean by a name that other tools use.
func flagsFor(name string) []string {
	switch name {
	case "n", "dry", "simulate", "preview", "noop":
		return []string{"dry-run"}
	case "f", "y", "yes", "force", "overwrite":
		return []string{"force", "yes"}
	case "a", "v", "verbose", "full", "long":
		return []string{"all"}
	case "o", "out", "output", "into", "dest", "target":
		return []string{"to"}
	case "d", "removed", "lost":
		return []string{"deleted", "delete"}
	case "count", "max", "max-count", "last":
		return []string{"limit"}
	case "after", "from":
		return []string{"since", "step"}
	case "fix":
		return []string{"repair"}
	}
	return nil
}

// NotAVerb says what may have been meant by a word in the place of the verb.
func NotAVerb(app *cli.App, word string) error {
	meant := commandsFor(strings.ToLower(word))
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
	meant := slices.DeleteFunc(flagsFor(name), func(flag string) bool { return !slices.Contains(own, flag) })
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
