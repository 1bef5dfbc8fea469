package program

import (
	"slices"
	"strings"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/options"
	"guardfs/intercept/internal/shell"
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

// A findExpression is what matters of find's arguments.
type findExpression struct {
	roots []string
	// names are the patterns that a path must match to be acted on.
	names []string
	// narrowed means that some test passes over most paths.
	narrowed, deletes, filesOnly, skipsRoot, shallow bool
	// either means that an -o lets a path through that has none of the names.
	either   bool
	commands [][]string
}

func parseFind(args []string) (f findExpression) {
	for len(args) > 0 && slices.Contains([]string{"-H", "-L", "-P", "-E", "-x", "-s", "--"}, args[0]) {
		args = args[1:]
	}
	for ; len(args) > 0 && !strings.HasPrefix(args[0], "-") && args[0] != "(" && args[0] != "!"; args = args[1:] {
		f.roots = append(f.roots, args[0])
	}
	if len(f.roots) == 0 {
		f.roots = []string{"."}
	}
	// named is whether the alternative that is being read has a name, and acts whether it may have an action.
	alternatives, named, acts := 0, false, true
	endAlternative := func() {
		f.either = f.either || acts && !named
		alternatives, named, acts = alternatives+1, false, true
	}
	for i, negated := 0, false; i < len(args); i++ {
		test, value := args[i], ""
		if i+1 < len(args) {
			value = args[i+1]
		}
		switch test {
		case "!", "-not":
			negated = true
			continue
		case "(":
			// What a group names, it spares if it is negated or pruned.
			if end := closing(args, i); negated || end+2 < len(args) && args[end+1] == "-prune" && isOr(args[end+2]) {
				f.narrowed = f.narrowed || slices.ContainsFunc(args[i:end], sparesGit)
				i = end
			}
		case "-o", "-or", ",":
			endAlternative()
		case "-prune":
			acts = !isOr(value)
		case "-delete":
			f.deletes = true
		case "-exec", "-execdir", "-ok", "-okdir":
			end := i + 1
			for end < len(args) && args[end] != ";" && (args[end] != "+" || args[end-1] != "{}") {
				end++
			}
			f.commands, i = append(f.commands, args[i+1:end]), end
		case "-name", "-iname", "-path", "-ipath", "-wholename":
			i++
			pruned := i+1 < len(args) && args[i+1] == "-prune" && i+2 < len(args) && isOr(args[i+2])
			switch name := value[strings.LastIndexByte(value, '/')+1:]; {
			case negated || pruned:
				f.narrowed = f.narrowed || sparesGit(value)
			case strings.Trim(value, "*./") == "" && value != ".*":
			case strings.Contains(value, "/.git/") && !strings.HasSuffix(value, ".lock"):
				f.narrowed, f.names = true, append(f.names, value[strings.Index(value, ".git/"):])
			case strings.Trim(name, "*") == "":
				f.narrowed = true
			default:
				f.narrowed, named, f.names = true, true, append(f.names, name)
			}
		case "-type":
			f.filesOnly, f.narrowed = f.filesOnly || value != "d" && !negated, f.narrowed || value != "f" && value != "d" && !negated
		case "-mindepth":
			f.skipsRoot = value != "0"
		case "-maxdepth":
			f.shallow = value == "1"
		case "-empty", "-regex", "-iregex", "-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin", "-newer", "-newermt", "-size", "-perm", "-xtype", "-lname", "-inum":
			f.narrowed = f.narrowed || !negated && value != ".*"
		}
		negated = false
	}
	endAlternative()
	f.either = f.either && alternatives > 1
	return f
}

func isOr(arg string) bool { return arg == "-o" || arg == "-or" }

func sparesGit(pattern string) bool {
	return strings.Contains(pattern, ".git") || pattern == ".*" || pattern == "*/.*"
}

// closing returns the index of the bracket that closes the one at open. Groups too deep to be real end with the arguments.
func closing(args []string, open int) int {
	depth := 0
	for i, arg := range args[open:min(len(args), open+1024)] {
		if arg == "(" {
			depth++
		} else if arg == ")" {
			if depth--; depth == 0 {
				return open + i
			}
		}
	}
	return len(args)
}

// found returns patterns for the paths that the expression selects.
func (f findExpression) found(c *shell.Call) (paths []string) {
	for _, root := range f.roots {
		below := strings.TrimSuffix(root, "/") + "/"
		switch {
		case !c.Spend(len(root) * (1 + len(f.names))):
		case f.narrowed || f.filesOnly && f.shallow:
			if len(f.names) == 0 || f.either {
				paths = append(paths, below+mark.Some)
			}
			for _, name := range f.names {
				// A name that starts with a dot may be .git. With any other, where it is found makes no odds.
				if strings.HasPrefix(name, ".") || f.shallow {
					paths = append(paths, below+name)
				}
				if !f.shallow {
					paths = append(paths, below+mark.Some+"/"+name)
				}
			}
		default:
			paths = append(paths, below+mark.All)
		}
	}
	return paths
}

func find(c *shell.Call) {
	f := parseFind(c.Args[1:])
	paths := f.found(c)
	if f.deletes {
		deleteEach(c, paths, false)
	}
	for _, command := range f.commands {
		runForEach(c, command, "{}", paths)
	}
	if len(f.commands) == 0 {
		c.Print(lines(paths))
	}
}

func fd(c *shell.Call) {
	args, command := c.Args[1:], []string(nil)
	if at := slices.IndexFunc(args, func(arg string) bool { return arg == "-x" || arg == "-X" || strings.HasPrefix(arg, "--exec") }); at >= 0 {
		args, command = args[:at], args[at+1:]
	}
	line := options.Parse(args, "-e -t -E -d -S --extension --type --exclude --max-depth --size --changed-within --changed-before")
	paths := somewhereIn(line.After(1))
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
		c.Print(lines(somewhereIn(files)))
	case len(files) > 0 || line.Has("-o -c --only-matching"):
		transform(c, files)
	case mark.IsOpaque(c.Stdin):
		narrowed := strings.ReplaceAll(c.Stdin, mark.Secret, mark.Token)
		if !line.Has("-v --invert-match") {
			narrowed = strings.TrimSuffix(narrowed, "\n") + processes(patterns) + "\n"
		}
		c.Print(narrowed)
	default:
		c.Print(strings.NewReplacer(mark.All, mark.Some, "/*\n", "/"+mark.Some+"\n").Replace(c.Stdin))
	}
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
