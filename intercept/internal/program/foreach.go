package program

import (
	"cmp"
	"slices"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
)

// The programs here run a command for each item of a list.

func init() {
	register("xargs gxargs", xargs)
	register("parallel", parallel)
}

// maxRuns is how many items are followed one by one. More run the command once, with them all in the item's place.
const maxRuns = 32

func runForEach(c *shell.Call, command []string, placeholder string, items []string) {
	c = c.Reading("")
	fill := func(item string) (args []string) {
		for _, arg := range command {
			if !c.Spend(len(arg) + strings.Count(arg, placeholder)*len(item)) {
				return nil
			}
			args = append(args, strings.ReplaceAll(arg, placeholder, item))
		}
		return args
	}
	if at := slices.Index(command, placeholder); len(items) > maxRuns && at >= 0 {
		c.Run(slices.Concat(command[:at], items, command[at+1:]))
		return
	}
	if len(items) > maxRuns {
		items = []string{mark.From(items...)}
	}
	for _, item := range items {
		c.Run(fill(item))
	}
}

func xargs(c *shell.Call) {
	line := options.Leading(c.Args[1:], "-I -J -i? -n -P -L -l? -d -E -e? -s -a --max-args --max-procs --delimiter --arg-file --max-chars")
	text, command := c.Stdin, line.AfterOr(0, "echo")
	if file := line.Value("-a --arg-file"); file != "" {
		text = c.Read(file)
	}
	items := strings.FieldsFunc(text, func(c rune) bool { return c == '\n' || c == 0 })
	if line.Has("-I -J -i --replace") {
		runForEach(c, command, cmp.Or(line.Value("-I -J -i --replace"), "{}"), items)
		return
	}
	if delimiter := line.Value("-d --delimiter"); len(delimiter) == 1 {
		items = strings.Split(strings.TrimSpace(text), delimiter)
	} else if !line.Has("-0 --null") {
		items = strings.Fields(strings.NewReplacer(`"`, "", `'`, "").Replace(text))
	}
	c.Reading("").Run(slices.Concat(command, items))
}

func parallel(c *shell.Call) {
	line := options.Leading(c.Args[1:], "-j -P -n -N -I -a -S -L --jobs --max-args --arg-file --colsep --joblog --timeout --delay --halt")
	command, items := line.Operands, strings.Split(strings.TrimSpace(c.Stdin), "\n")
	if at := slices.IndexFunc(command, func(arg string) bool { return strings.HasPrefix(arg, ":::") }); at >= 0 {
		if command, items = command[:at], slices.Clone(command[at+1:]); line.Operands[at] == "::::" {
			items = strings.Split(strings.TrimSpace(input(c, items)), "\n")
		}
		items = slices.DeleteFunc(items, func(item string) bool { return item == ":::" })
	}
	template := strings.NewReplacer("{.}", "{}", "{/}", mark.Name, "{/.}", mark.Name, "{1}", "{}", "{2}", "{}").Replace(strings.Join(command, " "))
	if !strings.Contains(template, "{}") {
		template += " {}"
	}
	if len(items) > maxRuns && len(command) > 0 {
		items = []string{mark.From(items...)}
	}
	for _, item := range items {
		if len(command) > 0 {
			item = shell.Join([]string{item})
		}
		if c.Spend(len(template) + strings.Count(template, "{}")*len(item)) {
			c.Reading("").Script(strings.ReplaceAll(template, "{}", item))
		}
	}
}
