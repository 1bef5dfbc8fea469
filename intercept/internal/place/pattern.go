package place

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"guardfs/intercept/internal/mark"
	"guardfs/internal/disk"
)

// maxPattern bounds the cost of one match. No file name is longer.
const maxPattern = 255

// IsPattern reports whether a path is less than literal.
func IsPattern(file string) bool {
	return strings.ContainsAny(file, "*?[") || mark.In(file) || hasExtendedGlob(file)
}

func hasExtendedGlob(name string) bool {
	at := strings.IndexByte(name, '(')
	return at > 0 && strings.IndexByte("!@+*?", name[at-1]) >= 0
}

// LiesIn is [disk.Within] for a folder that there may be none of, such as the workspace or the home
// folder, which is then "". A pattern goes by its literal part.
func LiesIn(file, dir string) bool { return dir != "" && disk.Within(file, dir) }

// Relative returns the path of a file from a folder that it [LiesIn], and "" for the folder itself.
func Relative(file, dir string) string { return strings.TrimPrefix(file[len(dir):], "/") }

// A Relation is where a path, which may be a pattern, can lie with regard to a literal one.
type Relation int

// The relations.
const (
	Apart Relation = iota
	Above
	Same
	Inside
)

// Relate compares a path or pattern with a literal path. Both are absolute and clean.
func Relate(pattern, literal string) Relation {
	pattern, literal = pattern[1:], literal[1:]
	for pattern != "" && literal != "" {
		var part, name string
		part, pattern, _ = strings.Cut(pattern, "/")
		name, literal, _ = strings.Cut(literal, "/")
		if !MatchesName(part, name) {
			return Apart
		}
	}
	switch {
	case pattern != "":
		return Inside
	case literal != "":
		return Above
	}
	return Same
}

// Covers reports whether a recursive operation on pattern can take all of literal.
func Covers(pattern, literal string) bool {
	relation := Relate(pattern, literal)
	return relation == Above || relation == Same
}

// MatchesName reports whether one component of a pattern can be name. A selection of paths
// is taken not to include any one path that matters.
func MatchesName(part, name string) bool {
	switch {
	case part == name || part == mark.All:
		return true
	case !IsPattern(part) || strings.Contains(part, mark.Some) || len(part) > maxPattern:
		return false
	case name[0] == '.' && part[0] != '.':
		return false
	case hasExtendedGlob(part):
		return true
	}
	return Glob(mark.AsGlob(part), name)
}

// Glob matches a shell pattern against a name with no slash in it.
func Glob(pattern, name string) bool {
	if len(pattern) > maxPattern || len(name) > maxPattern || strings.Contains(pattern, "{") {
		return pattern == name
	}
	return doublestar.MatchUnvalidated(pattern, name)
}

// Emptied returns the folder whose whole content a pattern names, as dir/* does.
func Emptied(pattern string) (dir string, ok bool) {
	for {
		at := strings.LastIndexByte(pattern, '/')
		last := pattern[at+1:]
		everything := last == mark.All || strings.Contains(last, "*") && strings.Trim(last, "*?") == "" || strings.HasPrefix(last, "!(")
		if at < 0 || !everything {
			return "/" + strings.TrimPrefix(pattern, "/"), ok
		}
		pattern, ok = pattern[:at], true
	}
}
