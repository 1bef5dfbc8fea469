package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
		return usageError(c, errors.New("name the shell: bash, zsh or fish"), true)
	}
	script, err := shellScripts.ReadFile("shellinit/init." + shell)
	if err != nil {
		return err
	}
	program, err := pathAsCalled()
	if err != nil {
		return fmt.Errorf("cannot tell where guardfs is installed: %w", err)
	}
	_, err = fmt.Fprint(c.App.Writer, strings.Replace(string(script), "@PROGRAM@", quoting.Replace(program), 1))
	return err
}

// pathAsCalled returns this program's absolute path. It prefers the symlink that it was
// called by, since an upgrade keeps that and may remove the file behind it.
func pathAsCalled() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	called, err := exec.LookPath(os.Args[0])
	if err == nil {
		called, err = filepath.Abs(called)
	}
	if err == nil && realPath(called) == realPath(executable) {
		return called, nil
	}
	return executable, nil
}
