package shell

import (
	"errors"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/intercept/internal/effect"
	"guardfs/intercept/internal/mark"
)

// maxFrames is more than the parser and this package together need for MaxDepth levels.
const maxFrames = 64 * MaxDepth

var errTooDeep = errors.New("nested too deeply")

// A shallowReader stops a recursive parser before it can overflow the stack, which nothing can
// recover from. The parser reads a little at a time, and each read measures how deep it is. Counting
// brackets beforehand could not tell code from data.
type shallowReader struct {
	text    strings.Reader
	started bool
}

func (r *shallowReader) Read(buffer []byte) (int, error) {
	var frame [1]uintptr
	if r.started && r.text.Len() > 0 && runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	r.started = true
	return r.text.Read(buffer)
}

type parsed struct {
	source     string
	statements []*syntax.Stmt
	rest       string // what follows the statements, and cannot be parsed
	tooDeep    bool
}

func parse(source string) parsed {
	// The parser refuses what is not UTF-8, and a shell does not.
	source = strings.ToValidUTF8(source, mark.Name)
	result, err := parseAs(source, syntax.LangBash)
	if err == nil || result.tooDeep {
		return result
	}
	// A shell takes the end of its input for the end of a here-document.
	if _, quoted, unclosed := strings.Cut(err.Error(), "unclosed here-document "); unclosed {
		if delimiter, err := strconv.Unquote(quoted); err == nil {
			if closed, err := parseAs(source+"\n"+delimiter+"\n", syntax.LangBash); err == nil {
				return closed
			}
		}
	}
	if zsh, err := parseAs(source, syntax.LangZsh); err == nil || zsh.tooDeep {
		return zsh
	}
	return result
}

func parseAs(source string, language syntax.LangVariant) (result parsed, err error) {
	result.source = source
	defer func() {
		if recover() != nil {
			result, err = parsed{source: source, rest: source}, errors.New("the parser failed")
		}
	}()
	reader := &shallowReader{}
	reader.text.Reset(source)
	file, err := syntax.NewParser(syntax.Variant(language)).Parse(reader, "")
	if result.tooDeep = errors.Is(err, errTooDeep); err == nil {
		result.statements = file.Stmts
		return result, nil
	}
	// A shell runs the lines that come before a syntax error.
	result.rest = source
	if failure, ok := errors.AsType[syntax.ParseError](err); ok && file != nil {
		for i := 0; i+1 < len(file.Stmts); i++ {
			next := file.Stmts[i+1].Pos()
			if next.Offset() <= failure.Pos.Offset() && int(next.Offset()) < len(source) && next.Col() == 1 {
				result.statements, result.rest = file.Stmts[:i+1], source[next.Offset():]
			}
		}
	}
	return result, err
}

var looksDestructive = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[\s;&|("'` + "`" + `/\\])(rm|shred|unlink|mkfs[.\w]*|wipefs|truncate|rmtree|destroy|dropdb)\s|` +
		`\s-?-?(delete|purge|prune|force|hard)\b|\bdrop\s+(table|database|schema)\b|\|\s*(sudo\s+)?(ba|z|da)?sh\b|/dev/(tcp|sd|nvme)`)
})

// unparsable deals with text that is not shell syntax. It may be another shell's, so it is also
// read crudely, with its quotes and brackets taken for nothing.
func (sh *interpreter) unparsable(text string, dirs []string) {
	if sh.script != "" {
		return // a script that was already there is written for a shell that can read it
	}
	sh.part = text
	if mark.IsForeignCode(text) {
		sh.flag(effect.ForeignCode)
	}
	if looksDestructive().MatchString(text) {
		sh.flag(ruleUnparsable)
		return
	}
	crude := strings.NewReplacer(`"`, "", `'`, "", `\`, "", ">", " > ")
	for piece := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune("\n;&|(){}`", c) }) {
		words := strings.Fields(crude.Replace(piece))
		for len(words) > 0 && (syntax.IsKeyword(words[0]) || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
		for i, word := range words {
			if words[i] = sh.expandTilde(strings.Replace(word, "$HOME", "~", 1), dirs[0]); strings.Contains(words[i], "$") {
				words[i] = mark.Unknown
			}
		}
		if sh.part = piece; len(words) > 0 && sh.spend(len(piece)) {
			sh.program(words, dirs[0])
		}
		for i := 1; i < len(words); i++ {
			if words[i-1] == ">" && words[i] != ">" {
				sh.write(dirs[0], words[i], mark.Unknown, i > 1 && words[i-2] == ">")
			}
		}
	}
}
