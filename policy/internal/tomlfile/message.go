package tomlfile

import (
	"fmt"
	"strconv"
	"strings"

	"guardfs/internal/text"
)

// Errorf returns an error of the form "path:line: cause". Line 0 stands for the whole file.
func Errorf(path string, line int, format string, args ...any) error {
	place := text.Printable(path)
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
