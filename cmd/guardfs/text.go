package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// File names and command lines are untrusted. All of them pass through
// printable or quote on their way to a terminal.

// printable escapes whatever could act on a terminal, or hide or reorder text.
func printable(text string) string {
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

// quote renders a name so that pasting it into bash or zsh gives its exact bytes.
func quote(name string) string {
	if printable(name) != name {
		return "$'" + printable(strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(name)) + "'"
	}
	plain := func(c rune) bool {
		return unicode.IsLetter(c) || unicode.IsDigit(c) || unicode.IsMark(c) || strings.ContainsRune("_-./+@%:", c)
	}
	if name != "" && strings.IndexFunc(name, func(c rune) bool { return !plain(c) }) < 0 {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// oneLine shortens a command line to fit a listing.
func oneLine(command string) string { return cutTo(printable(command), 200) }

// cutTo shortens printable text to so many characters, dots included.
func cutTo(text string, most int) string {
	const dots = "..."
	if runes := []rune(text); len(runes) > most {
		return string(runes[:max(most-len(dots), 0)]) + dots
	}
	return text
}

// notify writes one line to standard error.
func notify(message string) { fmt.Fprintln(os.Stderr, "guardfs: "+printable(message)) }

func plural(n int, noun string) string { return either(n == 1, noun, noun+"s") }

func count(n int, noun string) string { return humanize.Comma(int64(n)) + " " + plural(n, noun) }

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// either picks the word for a state.
func either(state bool, yes, no string) string {
	if state {
		return yes
	}
	return no
}

func isYes(answer string) bool {
	word := strings.ToLower(strings.TrimSpace(answer))
	return word == "y" || word == "yes"
}
