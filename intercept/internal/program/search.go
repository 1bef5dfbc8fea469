package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
	"guardfs/policy"
)

// The programs here find files or processes, for themselves or another command to act on.

func init() {
	register("find gfind bfs", find)
	register("fd fdfind", fd)
	register("grep egrep fgrep rg ag ack", whenCaptured(grep))
	register("ls", whenCaptured(list))
	register("pgrep pidof", func(c *shell.Call) { c.Print(processes(c.Args[1:]) + "\n") })
	register("ps", func(c *shell.Call) { c.Print(processes(c.Args[1:]) + "\n") })
	register("pkill killall", killByName)
	register("kill", kill)
}

func fd(c *shell.Call) {
	args, command := c.Args[1:], []string(nil)
	if at := slices.IndexFunc(args, func(arg string) bool { return arg == "-x" || arg == "-X" || strings.HasPrefix(arg, "--exec") }); at >= 0 {
		args, command = args[:at], args[at+1:]
	}
	line := options.Parse(args, "-e -t -E -d -S --extension --type --exclude --max-depth --size --changed-within --changed-before")
	paths := somewhereIn(line.After(1))
	if line.Has("-H --hidden -u --unrestricted") && strings.Trim(line.Operand(0), `^$\`) == ".git" {
		paths = append(paths, strings.Replace(paths[0], mark.Some, ".git", 1))
	}
	if command == nil {
		c.Print(lines(paths))
		return
	}
	if !slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, "{}") }) {
		command = append(slices.Clip(command), "{}")
	}
	runForEach(c, command, "{}", paths)
}

func somewhereIn(roots []string) (paths []string) {
	if len(roots) == 0 {
		return []string{"./" + mark.Some}
	}
	for _, root := range roots {
		paths = append(paths, strings.TrimSuffix(root, "/")+"/"+mark.Some)
	}
	return paths
}

func grep(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-e -f -m -A -B -C -g -t --regexp --file --glob --type --include --exclude --exclude-dir")
	files, patterns := line.Operands, line.Values("-e --regexp")
	if !line.Has("-e -f --regexp --file --files") {
		files, patterns = line.After(1), []string{line.Operand(0)}
	}
	switch {
	case line.Has("-l -L --files-with-matches --files-without-match --files"):
		c.Print(lines(append(somewhereIn(files), storeSearched(c, line, files)...)))
	case len(files) > 0 || line.Has("-o -c --only-matching"):
		transform(c, files)
	case mark.IsOpaque(c.Stdin):
		narrowed := strings.ReplaceAll(c.Stdin, mark.Secret, mark.Token)
		if !line.Has("-v --invert-match") {
			narrowed = strings.TrimSuffix(narrowed, "\n") + processes(patterns) + "\n"
		}
		c.Print(narrowed)
	default:
		input := c.Stdin
		if line.Has("-v --invert-match") && slices.ContainsFunc(patterns, func(pattern string) bool { return strings.Contains(pattern, "guardfs") }) {
			input = strings.ReplaceAll(input, "/"+policy.StoreName+"/", "/")
		}
		c.Print(strings.NewReplacer(mark.All, mark.Some, "/*\n", "/"+mark.Some+"\n").Replace(input))
	}
}

// storeSearched returns the store's files if a grep goes through them. Its faster kin leave hidden folders out.
func storeSearched(c *shell.Call, line options.Line, roots []string) (paths []string) {
	excluded := slices.ContainsFunc(line.Values("--exclude-dir"), func(pattern string) bool { return place.Glob(strings.Trim(pattern, "/"), policy.StoreName) })
	byEnding := line.Has("--include") && !slices.ContainsFunc(line.Values("--include"), func(pattern string) bool { return !strings.Contains(pattern, ".") })
	if !strings.HasSuffix(Name(c.Args[0]), "grep") || !line.Has("-r -R --recursive --dereference-recursive") || excluded || byEnding {
		return nil
	}
	if len(roots) == 0 {
		roots = []string{"."}
	}
	for _, root := range roots {
		paths = append(paths, c.StoreBelow(root)...)
	}
	return paths
}

func list(c *shell.Call) {
	line := options.Parse(c.Args[1:], "-I")
	if line.Has("-l") {
		opaque(c)
		return
	}
	if len(line.Operands) == 0 {
		c.Print("./*\n")
	}
	for _, arg := range line.Operands {
		if c.Disk().IsDir(c.Target(arg)) && !line.Has("-d") {
			arg = mark.Name // bare names, which the next command will look for here
		}
		c.Print(arg + "\n")
	}
}

// processes returns the result of looking for processes by these words.
func processes(words []string) string {
	for _, word := range words {
		word = strings.Trim(strings.NewReplacer("[", "", "]", "").Replace(strings.ToLower(word)), "^$.*")
		if strings.Contains(word, "guardfs") || word == "guard" || word == "guardf" {
			return mark.Unknown + mark.Daemon
		}
	}
	return mark.Unknown
}

func killByName(c *shell.Call) {
	if line := options.Parse(c.Args[1:], "-u -U -s --user --euid --uid --signal"); line.Has("-u -U --user --euid --uid") && len(line.Operands) == 0 {
		c.Report(effect.Effect{Kind: effect.Kill, Text: "-1"})
	}
	if !slices.Contains(c.Args, "-0") {
		c.Report(effect.Effect{Kind: effect.Kill, Text: processes(c.Args[1:])})
	}
}

func kill(c *shell.Call) {
	args := c.Args[1:]
	if len(args) > 1 && (args[0] == "-s" || args[0] == "-n") {
		args = append([]string{"-" + args[1]}, args[2:]...)
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-0" || args[0] == "-l" {
			return
		}
		args = args[1:]
	}
	for _, process := range args {
		c.Report(effect.Effect{Kind: effect.Kill, Text: process})
	}
}
