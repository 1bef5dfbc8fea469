package preserve

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/pattern"

	"guardfs/intercept/internal/mark"
	"guardfs/intercept/internal/place"
	"guardfs/policy"
)

// maxVisits bounds the search for what patterns match. Beyond it the search stops, and [Targets] fails.
const maxVisits = 1_000_000

// An expansion finds the paths that a pattern with globs and marks may stand for.
type expansion struct {
	*collector
	// skipsGit leaves git's folder out of a selection, as the searches that feed an edit do.
	skipsGit bool
	found    func(file string, tree bool)
}

func (x expansion) expand(dir string, parts []string) {
	if len(parts) == 0 {
		x.found(dir, false)
		return
	}
	part, rest := parts[0], parts[1:]
	anyDepth := part == "**" || mark.OnlyOpaque(part) || strings.ContainsAny(part, mark.Some+mark.All)
	switch {
	case !place.IsPattern(part):
		x.expand(path.Join(dir, part), rest)
	case x.visited > maxVisits || !place.LiesIn(dir, x.workspace) && !place.LiesIn(x.workspace, dir):
	case anyDepth && len(rest) == 0 && !x.skipsGit && place.LiesIn(dir, x.workspace):
		x.found(dir, true)
	case anyDepth:
		x.below(dir, parts)
	default:
		matches := matcher(part)
		for _, entry := range x.list(dir) {
			// Whether * takes dot files is an option of the shell. To .git, the classifier takes it not to.
			if name := entry.Name(); matches(name) && (name != ".git" || part[0] == '.') {
				x.expand(path.Join(dir, name), rest)
			}
		}
	}
}

// below expands a pattern whose first part stands for any number of folders.
func (x expansion) below(dir string, parts []string) {
	entries := x.list(dir)
	if rest := parts[1:]; len(rest) > 0 {
		// The name is a pattern even if it looks literal, since find can ignore its case.
		matches := matcher(rest[0])
		if matches(path.Base(dir)) && dir != x.workspace { // find tests its starting point too
			x.expand(dir, rest[1:])
		}
		for _, entry := range entries {
			if !entry.IsDir() && matches(entry.Name()) {
				x.expand(path.Join(dir, entry.Name()), rest[1:])
			}
		}
	} else if len(entries) == 0 {
		x.found(dir, false) // a search may be given a file
	}
	for _, entry := range entries {
		file := path.Join(dir, entry.Name())
		switch {
		case x.skipsGit && entry.Name() == ".git":
		case len(parts) == 1 && place.LiesIn(file, x.workspace) && file != x.workspace:
			x.found(file, true)
		case entry.IsDir():
			x.expand(file, parts)
		}
	}
}

func (x expansion) list(dir string) []fs.DirEntry {
	if dir == path.Join(x.workspace, policy.StoreName) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed, the command cannot match either
	if x.visited += len(entries); x.visited > maxVisits {
		return nil
	}
	return entries
}

// matcher tries a part as a glob, and again with its brackets as text, since their quoting is no longer known.
func matcher(part string) func(name string) bool {
	part = mark.AsGlob(part)
	expression, err := pattern.Regexp(part, pattern.EntireString|pattern.NoGlobCase)
	loose := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(part))
	compiled, malformed := regexp.Compile("(?:" + expression + ")|(?is)^" + loose + "$")
	if err != nil || malformed != nil || strings.Contains(part, "(") {
		return func(string) bool { return true }
	}
	return compiled.MatchString
}
