package main

import (
	"fmt"
	"os"
	"strings"

	"guardfs/internal/text"
)

// notify writes one line to standard error.
func notify(message string) { fmt.Fprintln(os.Stderr, "guardfs: "+text.Printable(message)) }

func isYes(answer string) bool {
	word := strings.ToLower(strings.TrimSpace(answer))
	return word == "y" || word == "yes"
}
