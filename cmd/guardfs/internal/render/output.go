// Package render writes what the verbs found, for a person or as JSON. It decides nothing and changes nothing.
// Names and command lines are untrusted: none reaches a terminal with a character that the terminal would act on.
package render

import (
	"bufio"
	"fmt"
	"os"

	"guardfs/internal/text"
	"guardfs/policy"
)

// An Output is standard output or error, buffered. Its errors come with Flush.
type Output struct {
	*bufio.Writer
	file   *os.File
	screen Screen
}

// NewOutput asks nothing of file until it is needed.
func NewOutput(file *os.File) *Output { return &Output{Writer: bufio.NewWriter(file), file: file} }

// Screen describes the reader. It asks once, since a log may have 100,000 steps.
func (o *Output) Screen() Screen {
	if o.screen.Columns == 0 {
		o.screen = Screen{os.Getenv("NO_COLOR") == "" && IsCapableTerminal(o.file), columnsOf(o.file), IsTerminal(o.file)}
	}
	return o.screen
}

// A Report writes the answer of one verb.
type Report struct {
	*Output
	Place
	Verb string
	// AsJSON and Unfold are the flags --json and --all.
	AsJSON, Unfold bool
	// Notify writes a line to standard error.
	Notify func(string)
}

// Answer prints one result: as JSON if that is wanted, or else as a line for a person.
func (r Report) Answer(asJSON any, format string, args ...any) error {
	if r.AsJSON {
		return r.JSON(asJSON)
	}
	_, err := fmt.Fprintf(r, format+"\n", args...)
	return err
}

// printEach prints a list with one JSON object on each line, or else for a person.
func printEach[T any](r Report, list []T, forPerson func(T)) error {
	for _, element := range list {
		if !r.AsJSON {
			forPerson(element)
		} else if err := r.JSON(element); err != nil {
			return err
		}
	}
	return nil
}

// Remark keeps the two streams in order.
func (r Report) Remark(message string) {
	_ = r.Flush() // the next write, or main, reports a failure
	r.Notify(message)
}

// A Place is where the reader stands. Both folders are absolute.
type Place struct {
	Dir, Workspace string
	// Named is the folder as -C gave it, if it did.
	Named string
	// Outer means that Workspace is not the one that was asked, but lies around that.
	Outer bool
}

// Again renders a guardfs command that works from where this one was called.
func (p Place) Again(format string, args ...any) string {
	return "guardfs " + text.Either(p.Named != "", "-C "+text.Quote(p.Named)+" ", "") + fmt.Sprintf(format, args...)
}

// Path renders a workspace path as it would be typed from the working directory.
func (p Place) Path(path string) string { return text.Path(p.Dir, p.Workspace, path) }

// PastFolder is where a mount has the workspace as it was at each point.
const PastFolder = policy.StoreName + "/at"

// Past renders the folder in which a mount shows the workspace as it was at a point.
func (p Place) Past(point string) string {
	return p.Path(PastFolder + "/" + point + "/")
}
