package tomlfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Errorf returns an error of the form "path:line: cause". Line 0 stands for the whole file.
func Errorf(path string, line int, format string, args ...any) error {
	place := printable(path)
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	return fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

// Quote makes text from a file fit for a message: short, and with nothing that a terminal acts on.
func Quote(text string) string {
	return strconv.Quote(shorten(text, 80))
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// printable escapes what a terminal would act on and leaves the rest, quotes included, alone.
func printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if r == utf8.RuneError || !strconv.IsPrint(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
		text = text[size:]
	}
	return out.String()
}
