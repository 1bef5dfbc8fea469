package setup

import (
	"embed"
	"strings"
)

//go:embed shellinit
var shellScripts embed.FS

// shellQuoting escapes text for each shell's single quotes. No library quotes for fish.
var shellQuoting = map[string]*strings.Replacer{
	"bash": strings.NewReplacer(`'`, `'\''`),
	"zsh":  strings.NewReplacer(`'`, `'"'"'`), // means the same under RC_QUOTES
	"fish": strings.NewReplacer(`'`, `\'`, `\`, `\\`),
}

// ShellScript returns what has bash, zsh or fish check each line. It calls this program, which was started as calledAs.
func ShellScript(shell, calledAs string) (string, error) {
	script, err := shellScripts.ReadFile("shellinit/init." + shell)
	if err != nil {
		return "", err
	}
	program, err := lastingPath(calledAs)
	return strings.Replace(string(script), "@PROGRAM@", shellQuoting[shell].Replace(program), 1), err
}
