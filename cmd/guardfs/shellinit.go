package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
)

//go:embed shellinit
var shellScripts embed.FS

// shellQuoting escapes text for each shell's single quotes.
var shellQuoting = map[string]*strings.Replacer{
	"bash": strings.NewReplacer(`'`, `'\''`),
	"zsh":  strings.NewReplacer(`'`, `'"'"'`), // means the same under RC_QUOTES
	"fish": strings.NewReplacer(`'`, `\'`, `\`, `\\`),
}

func shellInitVerb() *cli.Command {
	return &cli.Command{
		Name:      "shell-init",
		Usage:     "print a script that has your shell check each line before it runs",
		ArgsUsage: "bash|zsh|fish",
		Description: "In ~/.bashrc:                   eval \"$(guardfs shell-init bash)\"\n" +
			"In ~/.zshrc:                    eval \"$(guardfs shell-init zsh)\"\n" +
			"In ~/.config/fish/config.fish:  guardfs shell-init fish | source\n\n" +
			"Example: guardfs shell-init bash",
		Action: printShellScript,
	}
}

func printShellScript(c *cli.Context) error {
	if err := atMost(c, 1); err != nil {
		return err
	}
	shell := c.Args().First()
	quoting, known := shellQuoting[shell]
	if !known {
		return usageError(c, errors.New("name the shell: bash, zsh or fish"))
	}
	script, err := shellScripts.ReadFile("shellinit/init." + shell)
	if err != nil {
		return err
	}
	program, err := lastingPath(os.Args[0])
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(c.App.Writer, strings.Replace(string(script), "@PROGRAM@", quoting.Replace(program), 1))
	return err
}
