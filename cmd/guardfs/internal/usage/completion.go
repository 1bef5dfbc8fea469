package usage

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"guardfs/cmd/guardfs/internal/render"
	"guardfs/internal/text"
)

//go:embed completions
var completionScripts embed.FS

// CompletionScript prints the script for the shell that is named.
func CompletionScript(c *cli.Context) error {
	if err := NamesShell(c); err != nil {
		return err
	}
	script, err := completionScripts.ReadFile("completions/guardfs." + c.Args().First())
	if err == nil {
		_, err = c.App.Writer.Write(script)
	}
	return err
}

// AnswerTab is what the scripts call. It prints the kind of the offer and then its words, each ended by a NUL.
func AnswerTab(c *cli.Context) error {
	var answer []string
	switch shell, args := c.Args().First(), c.Args().Tail(); {
	case shell == "bash" && len(args) == 3:
		line := splitTyped(args[0])
		answer = offerFor(c, line.words).forBash(line, args[1], args[2])
	case shell == "zsh" && len(args) == 1:
		line := splitTyped(args[0])
		answer = offerFor(c, line.words).quotableIf(line.quote != 0).forZsh()
	case shell == "fish" && len(args) > 2: // the word at the cursor as typed, and then all words unquoted
		answer = offerFor(c, args[1:]).quotableIf(strings.ContainsAny(args[0], `'"`)).forFish()
	default:
		return Error(c, errors.New("--answer is for the completion scripts"))
	}
	_, err := io.WriteString(c.App.Writer, strings.Join(answer, "\x00")+"\x00")
	return err
}

// quotableIf leaves out, for a word in quotes, the names that are not printable.
// zsh and fish escape those only outside quotes, and inside garble them or send them to the terminal.
func (o offer) quotableIf(quoted bool) offer {
	o.choices = slices.DeleteFunc(o.choices, func(c tabChoice) bool { return quoted && text.Printable(c.name) != c.name })
	return o
}

// forZsh gives the names without the stem, which the script sets aside, and for words in the form of _describe.
func (o offer) forZsh() []string {
	escape := strings.NewReplacer(`\`, `\\`, `:`, `\:`)
	return append([]string{string(o.kind)}, render.Each(o.choices, func(c tabChoice) string {
		switch {
		case o.kind == offersKept:
			return c.name
		case c.about == "":
			return escape.Replace(c.name)
		}
		return escape.Replace(c.name) + ":" + escape.Replace(c.about)
	})...)
}

// forFish leaves out a name with a tab, which fish would cut short there, and so perhaps name another file.
func (o offer) forFish() []string {
	answer := []string{string(o.kind)}
	for _, c := range o.choices {
		if !strings.Contains(o.stem+c.name, "\t") {
			answer = append(answer, fmt.Sprintf("%s%s\t%s", o.stem, c.name, c.about))
		}
	}
	return answer
}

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
