// Package text words things for a person. File names and command lines are untrusted: all of them
// pass through [Printable] or [Quote] on their way to a terminal.
package text

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
	"github.com/rivo/uniseg"
)

// Printable escapes whatever could act on a terminal, or hide or reorder text.
func Printable(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		switch {
		case c == '\n':
			escaped.WriteString(`\n`)
		case c == '\t':
			escaped.WriteString(`\t`)
		case c == utf8.RuneError && size == 1 || !unicode.IsGraphic(c):
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&escaped, `\x%02x`, b)
			}
		default:
			escaped.WriteRune(c)
		}
		text = text[size:]
	}
	return escaped.String()
}

// Quote renders a name so that pasting it into bash or zsh gives its exact bytes.
//
// The shell library's syntax.Quote is for scripts, and does not serve at a prompt: it leaves "!", "^" and "}"
// open to history expansion and to zsh, and its \u escapes give other bytes in a locale that is not UTF-8.
func Quote(name string) string {
	if Printable(name) != name {
		return "$'" + Printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(name)) + "'"
	}
	plain := func(c rune) bool {
		return unicode.IsLetter(c) || unicode.IsDigit(c) || unicode.IsMark(c) || strings.ContainsRune("_-./+@%:", c)
	}
	if name != "" && strings.TrimLeftFunc(name, plain) == "" {
		return name
	}
	return SingleQuoted(name)
}

// SingleQuoted makes one word for a POSIX shell, and is not for a terminal. Unlike syntax.Quote it takes
// any bytes and changes none but the quote, so what searches a command for secrets still finds them.
func SingleQuoted(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// A Quoting is the characters that a backslash escapes in a shell's word, where it is not all of them.
type Quoting string

// The quotings.
const (
	Unquoted   Quoting = ""
	InQuotes   Quoting = "$`\"\\\n"
	InDocument Quoting = "$`\\\n"
)

// Unescape takes out the backslashes that a shell would. The shell library does that only as it expands a whole word.
func Unescape(text string, quotes Quoting) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var plain strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && (quotes == Unquoted || strings.IndexByte(string(quotes), text[i+1]) >= 0) {
			if i++; text[i] == '\n' {
				continue
			}
		}
		plain.WriteByte(text[i])
	}
	return plain.String()
}

// Path renders a workspace's path as it would be typed in dir.
func Path(dir, workspace, path string) string {
	relative, err := filepath.Rel(dir, filepath.Join(workspace, path))
	if err != nil {
		relative = path
	}
	if strings.HasPrefix(relative, "-") {
		relative = "./" + relative
	}
	if strings.HasSuffix(path, "/") {
		relative += "/"
	}
	return Quote(relative)
}

// When renders a time to the second.
func When(t time.Time) string { return t.Format(time.DateTime) }

// OneLine shortens a command line to fit a listing.
func OneLine(command string) string {
	const columns, mostBytes = 200, 4000 // any number of accents fit in one column
	return CutTo(Printable(command[:min(len(command), mostBytes)]), columns)
}

// Shorten keeps so many bytes of a text, less half a character, and adds dots if there were more.
func Shorten(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "..."
}

// CutTo shortens printable text to so many columns of a screen, dots included.
func CutTo(text string, columns int) string {
	const dots = "..."
	if len(text) <= columns { // no character has more columns than bytes
		return text
	}
	if head, _ := Head(text, columns); head == text {
		return text
	}
	head, _ := Head(text, columns-len(dots))
	return head + dots
}

// Head returns as much of the start of text as fits in so many columns, and its width.
func Head(text string, width int) (head string, cells int) {
	rest, state := text, -1
	for rest != "" {
		_, next, size, nextState := uniseg.FirstGraphemeClusterInString(rest, state)
		if cells+size > width {
			break
		}
		rest, state, cells = next, nextState, cells+size
	}
	return text[:len(text)-len(rest)], cells
}

// Plural gives the noun the ending that n asks for.
func Plural(n int, noun string) string { return Either(n == 1, noun, noun+"s") }

// Count is a number with its noun.
func Count(n int, noun string) string { return humanize.Comma(int64(n)) + " " + Plural(n, noun) }

// Size is a number of bytes in a fitting unit.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Either picks the word for a state.
func Either(state bool, yes, no string) string {
	if state {
		return yes
	}
	return no
}

// A HintedError says what is wrong, and apart from that, what to do about it.
type HintedError struct {
	Err  error
	Hint string
}

// Hint adds a remedy to an error.
func Hint(err error, format string, args ...any) error {
	return &HintedError{err, fmt.Sprintf(format, args...)}
}

func (e *HintedError) Error() string { return e.Err.Error() + "; " + e.Hint }

func (e *HintedError) Unwrap() error { return e.Err }

// Nearest answers "did you mean": the lower-case names that a word begins, or else those that it is the fewest slips away from.
func Nearest(word string, names []string) (nearest []string) {
	word = strings.ToLower(word)
	letters := func(text string) string { return string(slices.Sorted(slices.Values([]rune(text)))) }
	least := min(len(word)/3, 2)
	for _, name := range names {
		distance := levenshtein.ComputeDistance(word, name)
		switch {
		case len(word) > 1 && strings.HasPrefix(name, word):
			distance = 0
		case distance == 2 && letters(word) == letters(name): // two letters swapped are one slip
			distance = 1
		}
		if distance < least {
			least, nearest = distance, nil
		}
		if distance == least {
			nearest = append(nearest, name)
		}
	}
	return nearest
}
