package inline

import (
	"strings"

	"guardfs/intercept/internal/mark"
)

type tokenKind uint8

const (
	name      tokenKind = iota // with its dots, as in os.path.join
	literal                    // a string, with a mark for each thing that it interpolates
	backticks                  // a command line
	symbol                     // any other character, or a newline
)

type token struct {
	kind tokenKind
	text string
}

func (t token) is(text string) bool { return t.kind == symbol && t.text == text }

func isNameByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9'
}

// tokenize tells code from strings and comments, which is all that the search needs of a grammar.
func tokenize(language Language, code string, getenv func(string) string) (tokens []token) {
	perlish := language.isPerlish()
	for code != "" {
		c, size := code[0], 1
		switch {
		case c == ' ' || c == '\t' || c == '\r':
		case c == '#' && language != JavaScript || strings.HasPrefix(code, "//") && language == JavaScript:
			size = until(code, "\n")
		case strings.HasPrefix(code, "/*") && language == JavaScript:
			size = min(until(code, "*/")+2, len(code))
		case c == '"' || c == '\'' || c == '`':
			closer, prefix := code[:1], ""
			if language == Python && strings.HasPrefix(code, strings.Repeat(closer, 3)) {
				closer = code[:3]
			}
			if last := len(tokens) - 1; language == Python && last >= 0 && tokens[last].kind == name && strings.Trim(tokens[last].text, "fFrRbBuU") == "" && len(tokens[last].text) < 3 {
				prefix, tokens = strings.ToLower(tokens[last].text), tokens[:last]
			}
			var text string
			text, size = quoted(code, len(closer), closer)
			kind := literal
			switch {
			case strings.Contains(prefix, "f"):
				text = interpolate(text, "{", getenv)
			case c == '`' && !perlish:
				text = interpolate(text, "${", getenv)
			case c != '\'' && perlish:
				if text = interpolate(interpolate(text, "#{", getenv), "$ENV{", getenv); c == '`' {
					kind = backticks
				}
			}
			tokens = append(tokens, token{kind, text})
		case perlish && len(code) > 3 && (code[:2] == "qx" || code[:2] == "%x") && strings.IndexByte("({[/", code[2]) >= 0:
			var text string
			text, size = quoted(code, 3, string(")}]/"[strings.IndexByte("({[/", code[2])]))
			tokens = append(tokens, token{backticks, text})
		case language == Perl && len(code) > 2 && code[0] == 's' && strings.IndexByte("/|#!", code[1]) >= 0:
			_, pattern := quoted(code, 2, code[1:2]) // a substitution is all text
			_, size = quoted(code, pattern, code[1:2])
		case isNameByte(c):
			for size < len(code) && (isNameByte(code[size]) || size+1 < len(code) && (code[size] == '.' || code[size] == ':') && (isNameByte(code[size+1]) || code[size+1] == ':')) {
				size++
			}
			tokens = append(tokens, token{name, strings.ReplaceAll(code[:size], "::", ".")})
		default:
			tokens = append(tokens, token{symbol, code[:1]})
		}
		code = code[size:]
	}
	return tokens
}

func until(code, end string) int {
	before, _, _ := strings.Cut(code, end)
	return len(before)
}

// quoted returns the string whose content starts at start, and where it ends.
func quoted(code string, start int, closer string) (text string, end int) {
	var plain strings.Builder
	for end = start; end < len(code); end++ {
		if strings.HasPrefix(code[end:], closer) {
			return plain.String(), end + len(closer)
		}
		c := code[end]
		if c == '\\' && end+1 < len(code) {
			if end++; code[end] == 'n' {
				c = '\n'
			} else if c = code[end]; c != '\\' && c != '"' && c != '\'' {
				plain.WriteByte('\\')
			}
		}
		plain.WriteByte(c)
	}
	return plain.String(), len(code)
}

func interpolate(text, opener string, getenv func(string) string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, opener)
		if out.WriteString(before); !found {
			return out.String()
		}
		var inner string
		if inner, text, _ = strings.Cut(rest, "}"); strings.Contains(strings.ToLower(inner), "home") {
			out.WriteString(getenv("HOME"))
		} else {
			out.WriteString(mark.Unknown)
		}
	}
}
