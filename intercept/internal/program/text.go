package program

import (
	"path"
	"slices"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
)

// The programs here matter mostly for what they print, which another command may take for a path or a script.

func init() {
	register("echo print", whenCaptured(echo))
	register("printf", whenCaptured(printf))
	register("cat pv", printInput(""))
	register("head tail uniq tac shuf", printInput("-n -c --lines --bytes"))
	register("sort", sortLines)
	register("cut paste jq yq strings", whenCaptured(func(c *shell.Call) { transform(c, options.Parse(c.Args[1:], "-d -f -c").Operands) }))
	register("tr", whenCaptured(translate))
	register("pwd", func(c *shell.Call) { c.Print(c.Dir + "\n") })
	register("dirname", eachOperand(func(_ *shell.Call, arg string) string { return parent(arg) }))
	register("basename", basename)
	register("realpath readlink", eachOperand((*shell.Call).Target))
	register("which", eachOperand(func(_ *shell.Call, arg string) string { return "/usr/bin/" + path.Base(arg) }))
	register("whoami", func(c *shell.Call) { c.Print(c.Variable("USER") + "\n") })
	register("date seq id hostname uname nproc uuidgen wc md5sum sha1sum sha256sum shasum", func(c *shell.Call) { c.Print(mark.Name + "\n") })
	register("tty", func(c *shell.Call) { c.Print("/dev/tty\n") })
	register("go pip brew", whenCaptured(printCache))
	register("printenv", printEnvironment)
	register("yes", func(c *shell.Call) { c.Print(lines(c.Args[1:])) })
}

func whenCaptured(m model) model {
	return func(c *shell.Call) {
		if c.Captured() {
			m(c)
		}
	}
}

func eachOperand(convert func(*shell.Call, string) string) model {
	return whenCaptured(func(c *shell.Call) {
		for _, arg := range options.Parse(c.Args[1:], "").Operands {
			c.Print(convert(c, arg) + "\n")
		}
	})
}

func parent(file string) string {
	file = strings.TrimRight(file, "/")
	at := strings.LastIndexByte(file, '/')
	switch last := file[at+1:]; {
	case mark.IsOpaque(last):
		return mark.Unknown
	case last == mark.All || last == mark.Some:
		return file[:at+1] + mark.Some
	case file == "" || at == 0:
		return "/"
	case at < 0:
		return "."
	}
	return file[:at]
}

func basename(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-s")
	if name := path.Base(line.Operand(0)); mark.In(name) {
		c.Print(mark.Name + "\n")
	} else {
		c.Print(strings.TrimSuffix(name, line.Operand(1)) + "\n")
	}
}

func echo(c *shell.Call) {
	args, end, escapes := c.Args[1:], "\n", false
	for ; len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "neE") == ""; args = args[1:] {
		if escapes = escapes || strings.Contains(args[0], "e"); strings.Contains(args[0], "n") {
			end = ""
		}
	}
	text := strings.Join(args, " ")
	if escapes {
		text = shell.Escapes(text)
	}
	c.Print(text + end)
}

// printf leaves out widths, which could make its output as long as they like.
func printf(c *shell.Call) {
	args := c.Args[1:]
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return
	}
	format, args := strings.ReplaceAll(args[0], `\0`+"%", `\n%`), args[1:]
	if strings.HasSuffix(format, `\0`) {
		format = strings.TrimSuffix(format, "0") + "n" // lists are lines here
	}
	for before := -1; before != len(args) && (before < 0 || len(args) > 0) && c.Spend(len(format)); {
		before = len(args)
		for rest, more := format, true; more; {
			var text string
			text, rest, more = strings.Cut(rest, "%")
			c.Print(shell.Escapes(text))
			if rest = strings.TrimLeft(rest, "-+ #.*0123456789"); rest == "" {
				break
			}
			if verb := rest[0]; verb == '%' {
				c.Print("%")
			} else if len(args) > 0 {
				c.Print(formatted(verb, args[0]))
				args = args[1:]
			}
			rest = rest[1:]
		}
	}
}

func formatted(verb byte, arg string) string {
	switch verb {
	case 'b':
		return shell.Escapes(arg)
	case 'q':
		return shell.Join([]string{arg})
	}
	return arg
}

// input is what a filter reads.
func input(c *shell.Call, files []string) string {
	if len(files) == 0 {
		return c.Stdin
	}
	var text strings.Builder
	for _, file := range files {
		text.WriteString(c.Read(file))
	}
	return text.String()
}

// printInput prints all that a filter reads, which stands for any part of it.
func printInput(valued string) model {
	return whenCaptured(func(c *shell.Call) { c.Print(input(c, options.Parse(c.Args[1:], valued).Operands)) })
}

func sortLines(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-o -k -t -S -T --output --key")
	if file := line.Value("-o --output"); file != "" {
		c.Write(file, mark.Unknown)
	} else if c.Captured() {
		c.Print(input(c, line.Operands))
	}
}

// transform is a filter that rewrites its input. What it takes from a secret is a single credential.
func transform(c *shell.Call, files []string) {
	if !c.Captured() {
		return
	}
	sources := append(slices.Clone(c.Args), c.Stdin)
	for _, file := range files {
		sources = append(sources, carried(c, file))
	}
	result := strings.ReplaceAll(mark.From(sources...), mark.Secret, mark.Token)
	if len(files) == 0 && !mark.In(c.Stdin) {
		result += mark.Decoded // a literal that is rewritten on its way to a shell is in disguise
	}
	// A filter that puts rm before each line is writing commands, whose targets only it knows.
	if slices.ContainsFunc(c.Args[1:], func(arg string) bool {
		before, _, found := strings.Cut(arg, "rm ")
		return found && strings.TrimRight(before, `"/|#`) != before
	}) {
		result = "rm " + result
	}
	c.Print(result + "\n")
}

func translate(c *shell.Call) {
	// This one only changes what separates the items of a list.
	if !slices.ContainsFunc(options.Parse(c.Args[1:], "").Operands, func(set string) bool { return strings.Trim(shell.Escapes(set), " \r\n\x00") != "" }) {
		c.Print(c.Stdin)
	} else if mark.In(c.Stdin) {
		c.Print(mark.From(c.Stdin))
	} else {
		c.Print(mark.Decoded)
	}
}

// printCache knows the ways to ask a tool where its cache is.
func printCache(c *shell.Call) {
	switch strings.Join(c.Args[1:min(len(c.Args), 4)], " ") {
	case "env GOCACHE", "env GOMODCACHE", "config get cache", "cache dir", "store path", "--cache":
		c.Print(c.Variable("HOME") + "/.cache/" + Name(c.Args[0]) + "\n")
	default:
		opaque(c)
	}
}

func printEnvironment(c *shell.Call) {
	if names := options.Parse(c.Args[1:], "").Operands; len(names) > 0 && !place.IsPattern(names[0]) {
		c.Print(c.Variable(names[0]) + "\n")
	} else {
		c.Print(mark.Secret)
	}
}
