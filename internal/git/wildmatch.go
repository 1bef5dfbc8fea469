package git

import (
	"slices"
	"strings"
)

// wildmatch matches a slash-separated path the way git does for an ignore rule: byte by byte, with
// *, ?, [classes] and **. A malformed glob matches nothing.
//
// It advances the set of positions in text that the glob so far can reach, so no glob takes more
// than len(glob) * len(text) steps.
func wildmatch(glob, text string) bool {
	reached := make([]bool, len(text)+1)
	reached[0] = true
	for startsName := true; glob != "" && slices.Contains(reached, true); {
		rest := strings.TrimLeft(glob, "*")
		stars := len(glob) - len(rest)
		switch crosses := stars >= 2 && startsName; {
		case crosses && strings.HasPrefix(rest, "/"):
			skipFolders(reached, text)
			rest = rest[1:]
		case stars > 0:
			skipBytes(reached, text, crosses && (rest == "" || strings.HasPrefix(rest, `\/`)))
		default:
			var accepts func(byte) bool
			if accepts, rest = cutOneByte(glob); accepts == nil {
				return false
			}
			stepOneByte(reached, text, accepts)
		}
		startsName = glob[len(glob)-len(rest)-1] == '/'
		glob = rest
	}
	return reached[len(text)]
}

// looseWildmatch also accepts what git 2.39 does beyond its documentation. It compares the part
// before the first wildcard by itself, so a ** right after that part crosses slashes.
func looseWildmatch(glob, text string) bool {
	literal := max(strings.IndexAny(glob, `*?[\`), 0)
	rest, found := strings.CutPrefix(text, glob[:literal])
	return found && wildmatch(glob[literal:], rest)
}

func skipFolders(reached []bool, text string) {
	for i := slices.Index(reached, true); i < len(text); i++ {
		reached[i+1] = reached[i+1] || text[i] == '/'
	}
}

func skipBytes(reached []bool, text string, slashesToo bool) {
	for i := range len(text) {
		reached[i+1] = reached[i+1] || reached[i] && (slashesToo || text[i] != '/')
	}
}

func stepOneByte(reached []bool, text string, accepts func(byte) bool) {
	for i := len(text) - 1; i >= 0; i-- {
		reached[i+1] = reached[i] && accepts(text[i])
	}
	reached[0] = false
}

// cutOneByte takes from glob the element that matches one byte. accepts is nil if it is malformed.
func cutOneByte(glob string) (accepts func(byte) bool, rest string) {
	switch glob[0] {
	case '?':
		return func(c byte) bool { return c != '/' }, glob[1:]
	case '[':
		return cutClass(glob[1:])
	}
	want, rest, ok := cutLiteral(glob)
	if !ok {
		return nil, ""
	}
	return func(c byte) bool { return c == want }, rest
}

func cutLiteral(glob string) (c byte, rest string, ok bool) {
	glob = strings.TrimPrefix(glob, `\`)
	if glob == "" {
		return 0, "", false
	}
	return glob[0], glob[1:], true
}

// namedClasses lists each class as pairs of first and last byte.
var namedClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
	"punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
}

// cutClass parses what follows a "[".
func cutClass(glob string) (accepts func(byte) bool, rest string) {
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	var ranges []byte
	for len(ranges) == 0 || !strings.HasPrefix(glob, "]") {
		member, rest := cutClassMember(glob)
		if member == "" {
			return nil, ""
		}
		ranges, glob = append(ranges, member...), rest
	}
	return func(c byte) bool {
		listed := false
		for pair := range slices.Chunk(ranges, 2) {
			listed = listed || pair[0] <= c && c <= pair[1]
		}
		return c != '/' && listed != negated
	}, glob[1:]
}

// cutClassMember takes a byte, a range or a [:name:], as pairs. ranges is "" if it is malformed.
func cutClassMember(glob string) (ranges, rest string) {
	if after, found := strings.CutPrefix(glob, "[:"); found {
		inner, rest, _ := strings.Cut(after, "]")
		if name, found := strings.CutSuffix(inner, ":"); found {
			return namedClasses[name], rest
		}
	}
	first, rest, ok := cutLiteral(glob)
	last := first
	if ok && len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
		last, rest, ok = cutLiteral(rest[1:])
	}
	if !ok {
		return "", ""
	}
	// Git matches the first byte of a range even when the range runs backwards.
	return string([]byte{first, max(first, last)}), rest
}
