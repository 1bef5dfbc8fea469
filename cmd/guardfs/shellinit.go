package main

import (
	"embed"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/usage"
)

//go:embed shellinit
var shellScripts embed.FS

// shellQuoting escapes text for each shell's single quotes. No library quotes for fish.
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
	script, err := usage.ShellScript(c, shellScripts, "shellinit/init.")
	if err != nil {
		return err
	}
	program, err := lastingPath(os.Args[0])
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(c.App.Writer, strings.Replace(string(script), "@PROGRAM@", shellQuoting[c.Args().First()].Replace(program), 1))
	return err
}
