package usage

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
)

// Readline puts a completion on the line as it is, and has its own idea of where a word starts.
// So for bash the quoting is done here, and only ever adds to what was typed.

// A typedLine is a command line of bash or zsh, up to the cursor.
type typedLine struct {
	words []string // unquoted; the last is the one being completed
	quote byte     // the quotation mark that is still open, or 0
	// dangling means that it ends in a backslash that escapes nothing yet.
	dangling bool
}

// splitTyped removes quotes and expands nothing, so it runs nothing. The shell's parser would refuse a line that is not whole.
func splitTyped(text string) (line typedLine) {
	var word []byte
	begun, dollarQuoted := false, false
	for len(text) > 0 {
		c := text[0]
		text = text[1:]
		switch {
		case line.quote == 0 && (c == ' ' || c == '\t' || c == '\n'):
			if begun {
				line.words = append(line.words, string(word))
			}
			word, begun = nil, false
			continue
		case c == '\\' && (line.quote != '\'' || dollarQuoted):
			var meant string
			line.dangling = text == ""
			meant, text = unescape(text, line.quote)
			word = append(word, meant...)
		case line.quote != 0 && c == line.quote:
			line.quote, dollarQuoted = 0, false
		case line.quote == 0 && c == '$' && strings.HasPrefix(text, "'"):
			dollarQuoted = true
		case line.quote == 0 && (c == '\'' || c == '"'):
			line.quote = c
		default:
			word = append(word, c)
		}
		begun = true
	}
	line.words = append(line.words, string(word))
	return line
}

// unescape reads what follows a backslash. In single quotes, it is one in $'...'.
func unescape(text string, quote byte) (meant, rest string) {
	switch {
	case text == "":
		return "", ""
	case quote == '\'' && (text[0] == 'e' || text[0] == 'E'):
		return "\x1b", text[1:]
	case quote == '\'':
		c, wide, rest, err := strconv.UnquoteChar(`\`+text, '\'')
		if err != nil {
			return `\`, text
		}
		if wide {
			return string(c), rest
		}
		return string([]byte{byte(c)}), rest
	case quote == '"' && !strings.Contains("$`\"\\", text[:1]):
		return `\`, text
	}
	return text[:1], text[1:]
}

// The values of COMP_TYPE that need an answer of their own.
const (
	bashCompletes = "9"
	bashLists     = "63"
)

// forBash answers with replacements for tail, the end of the line that readline takes for the word.
func (o offer) forBash(line typedLine, tail, purpose string) []string {
	if o.kind != offersKept && o.kind != offersWords || len(o.choices) == 0 {
		return []string{string(o.kind)}
	}
	if purpose == bashLists && len(o.choices) > 1 {
		return append([]string{"listing"}, render.Each(o.choices, func(c tabChoice) string { return text.Printable(c.name) })...)
	}
	if line.dangling {
		tail = strings.TrimSuffix(tail, `\`)
	}
	typed := line.words[len(line.words)-1]
	extended := func(name string) string { return extend(tail, (o.stem + name)[len(typed):], line.quote) }
	first := o.choices[0].name
	switch {
	case len(o.choices) == 1 && strings.HasSuffix(first, "/"):
		return []string{"unfinished", extended(first)}
	case len(o.choices) == 1 || purpose != bashCompletes:
		return append([]string{"whole"}, render.Each(o.choices, func(c tabChoice) string { return extended(c.name) })...)
	}
	// Left to itself, readline might stop in the middle of an escape. Given two, it takes the shared part and waits.
	shared := len(first)
	for _, c := range o.choices {
		for !strings.HasPrefix(c.name, first[:shared]) {
			shared--
		}
	}
	for len(o.stem)+shared > len(typed) && shared < len(first) && !utf8.RuneStart(first[shared]) {
		shared--
	}
	return []string{"unfinished", extended(first[:shared]), extended(first[:shared]) + " "}
}

// extend adds the rest to what was typed. An open quote is repeated, which readline takes for the same one, and closed.
func extend(typed, rest string, open byte) string {
	mark := strings.Trim(string(open), "\x00")
	extended := mark + typed
	for len(rest) > 0 {
		_, size := utf8.DecodeRuneInString(rest)
		c := rest[:size]
		rest = rest[size:]
		switch {
		case text.Printable(c) != c:
			extended += mark + text.Quote(c) + mark
		case text.Quote(c) == c, open != 0 && !strings.Contains("'\"\\$`!", c):
			extended += c
		default:
			extended += mark + `\` + c + mark
		}
	}
	return extended + mark
}
