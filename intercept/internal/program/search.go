package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/place"
	"guardfs/intercept/internal/shell"
	"guardfs/policy"
)

// The programs here find files, for themselves or another command to act on.

func init() {
	register("find gfind bfs", find)
	register("fd fdfind", fd)
	register("grep egrep fgrep rg ag ack", whenCaptured(grep))
	register("ls", whenCaptured(list))
}

func fd(c *shell.Call) {
	args, command := c.Args[1:], []string(nil)
	if at := slices.IndexFunc(args, func(arg string) bool { return arg == "-x" || arg == "-X" || strings.HasPrefix(arg, "--exec") }); at >= 0 {
		args, command = args[:at], args[at+1:]
	}
	line := options.Parse(args, "-e -t -E -d -S --extension --type --exclude --max-depth --size --changed-within --changed-before")
	paths := somewhereIn(line.AfterOr(1, "."))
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
		roots := line.AfterOr(len(line.Operands)-len(files), ".")
		c.Print(lines(append(somewhereIn(roots), storeSearched(c, line, roots)...)))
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
