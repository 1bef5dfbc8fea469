package inline

import (
	"path"
	"strings"

	"guardfs/intercept/internal/mark"
)

// maxLookahead is how many tokens of one call's arguments are read, and maxValue how long a value
// may grow. They keep the search linear.
const maxLookahead, maxValue = 64, 4096

// A reader works out the expressions that spell a string or a path, and nothing else.
type reader struct {
	*scanner
	tokens []token
}

func (s *scanner) readerAt(index int) *reader {
	return &reader{s, s.tokens[min(index, len(s.tokens)):min(index+maxLookahead, len(s.tokens))]}
}

func (r *reader) take(symbol string) bool {
	if len(r.tokens) == 0 || !r.tokens[0].is(symbol) {
		return false
	}
	r.tokens = r.tokens[1:]
	return true
}

// arguments reads up to the closing bracket. A list among them is read as its elements.
func (r *reader) arguments() (values []string, isList bool) {
	for len(r.tokens) > 0 && !r.take(")") && !r.take("]") {
		switch {
		case r.take(",") || r.take("\n"):
		case r.take("["):
			elements, _ := r.arguments()
			values, isList = append(values, elements...), true
		case r.tokens[0].is(";") || r.tokens[0].is("}"):
			return values, isList
		case len(r.tokens) > 1 && r.tokens[1].is("=") || r.tokens[0].is("{"):
			r.skip() // options
		default:
			values = append(values, r.argument())
		}
	}
	return values, isList
}

// argument reads an expression, which is unknown if more follows it than could be read.
func (r *reader) argument() string {
	value := r.expression()
	if len(r.tokens) > 0 && r.tokens[0].kind == name && (r.tokens[0].text == "or" || r.tokens[0].text == "if") {
		r.skip()
	} else if r.skip() {
		return mark.From(value)
	}
	return value
}

// skip moves to the end of an argument, and reports whether that passed over anything.
func (r *reader) skip() (moved bool) {
	for depth := 0; len(r.tokens) > 0; r.tokens, moved = r.tokens[1:], true {
		switch t := r.tokens[0]; {
		case t.kind != symbol:
		case strings.Contains("([{", t.text):
			depth++
		case depth == 0 && strings.Contains(")]},;\n", t.text):
			return moved
		case strings.Contains(")]}", t.text):
			depth--
		}
	}
	return moved
}

func (r *reader) expression() string {
	value := r.term()
	for len(value) < maxValue || value != "" && len(r.tokens) > 0 && r.tokens[0].kind != symbol {
		switch {
		case r.take("+") || r.language == Perl && r.take("."):
			value += r.term()
		case r.take("/"):
			value = join(value, r.term())
		case len(r.tokens) > 0 && r.tokens[0].kind == literal:
			value += r.term()
		default:
			return value
		}
	}
	return value
}

func join(parts ...string) (joined string) {
	for _, part := range parts {
		if joined == "" {
			joined = part
		} else {
			joined += "/" + part
		}
	}
	return joined
}

func (r *reader) term() string {
	if r.take("(") {
		values, _ := r.arguments()
		return r.methods(strings.Join(values, " "))
	}
	if len(r.tokens) == 0 || r.tokens[0].kind == symbol {
		return mark.Unknown
	}
	first := r.tokens[0]
	if r.tokens = r.tokens[1:]; first.kind != name {
		return r.methods(first.text)
	}
	var args []string
	called := r.take("(") || r.take("[")
	if called {
		args, _ = r.arguments()
	} else if first.text == "$ENV" && r.take("{") && len(r.tokens) > 1 {
		args, r.tokens = []string{r.tokens[0].text}, r.tokens[2:]
	}
	if first.text == "require" && r.take(".") {
		return r.term()
	}
	return r.methods(r.valueOf(first.text, args, called))
}

// methods applies the calls that follow a value and keep it a path.
func (r *reader) methods(value string) string {
	for len(r.tokens) > 3 && r.tokens[0].is(".") && r.tokens[2].is("(") && r.tokens[3].is(")") {
		switch r.tokens[1].text {
		case "expanduser":
			value = r.expandHome(value)
		case "resolve", "absolute", "toString":
		default:
			return value
		}
		r.tokens = r.tokens[4:]
	}
	return value
}

func (r *reader) valueOf(callee string, args []string, called bool) string {
	if known, ok := r.variables[callee]; ok && !called {
		return known
	}
	first := append(args, mark.Unknown)[0]
	switch last := lastName(callee); {
	case last == "home" || last == "homedir":
		return r.getenv("HOME")
	case strings.HasPrefix(callee, "process.env."):
		return r.getenv(last)
	case last == "environ" || last == "getenv" || last == "ENV" || last == "$ENV" || last == "env" || strings.HasSuffix(callee, "environ.get") || callee == "ENV.fetch":
		return r.getenv(first)
	case last == "expanduser" || last == "expand_path" || last == "glob":
		return r.expandHome(first)
	case last == "getcwd" || last == "cwd" || last == "pwd":
		return "."
	case last == "dirname" && !mark.In(first):
		return path.Join(first, "..")
	case last == "Path" || last == "PurePath" || last == "str" || last == "abspath" || last == "realpath" || last == "resolve" ||
		last == "join" && (strings.HasSuffix(callee, "path.join") || callee == "File.join" || callee == "join"):
		return join(args...)
	}
	return mark.Unknown
}

func (s *scanner) expandHome(file string) string {
	if file == "~" || strings.HasPrefix(file, "~/") {
		return s.getenv("HOME") + file[1:]
	}
	return file
}

func lastName(dotted string) string { return dotted[strings.LastIndexByte(dotted, '.')+1:] }
