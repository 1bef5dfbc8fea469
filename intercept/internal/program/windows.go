package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/shell"
)

// Windows's shells can be reached from WSL and Git Bash. Only their plainest deletes are read.

func init() { register("cmd pwsh powershell", windowsShell) }

func windowsShell(c *shell.Call) {
	at := slices.IndexFunc(c.Args, func(arg string) bool {
		return slices.Contains([]string{"/c", "//c", "/k", "-c", "-command"}, strings.ToLower(arg))
	})
	if at < 0 {
		opaque(c)
		return
	}
	text := strings.ReplaceAll(strings.Join(c.Args[at+1:], " "), `\`, "/")
	downloads := false
	for _, statement := range strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(";&|()\n", c) }) {
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(statement))
		if len(words) == 0 {
			continue
		}
		switch strings.ToLower(words[0]) {
		case "irm", "iwr", "invoke-restmethod", "invoke-webrequest":
			downloads = true
		case "rd", "rmdir", "del", "erase", "remove-item", "ri", "rm":
			for _, word := range words[1:] {
				if isOption := word[0] == '-' || word[0] == '/' && len(strings.TrimLeft(word, "/")) == 1; !isOption {
					c.Delete(fromWindows(c, word), true)
				}
			}
		}
	}
	if lower := strings.ToLower(text); downloads && (strings.Contains(lower, "iex") || strings.Contains(lower, "invoke-expression")) {
		c.Flag(effect.ForeignCode)
	}
}

func fromWindows(c *shell.Call, file string) string {
	switch {
	case len(file) > 1 && file[1] == ':':
		return "/mnt/" + strings.ToLower(file[:1]) + "/" + file[2:]
	case file[0] == '~':
		return c.Variable("HOME") + file[1:]
	case file[0] == '$' || file[0] == '%':
		return mark.Unset
	}
	return file
}
