// Package render writes what the verbs found, for a person or as JSON. It decides nothing and changes nothing.
// Names and command lines are untrusted: none reaches a terminal with a character that the terminal would act on.
package render

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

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

// UsualColumns is the width to write for where there is no terminal to ask.
const UsualColumns = 80

// A Screen says how to write for the reader of a file.
type Screen struct {
	Coloured bool
	Columns  int
	Terminal bool
}

func columnsOf(file *os.File) int {
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		return columns
	}
	return UsualColumns
}

// IsTerminal reports whether a person is at the other end of file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// IsCapableTerminal reports whether file is a terminal that understands escape sequences.
func IsCapableTerminal(file *os.File) bool { return IsTerminal(file) && os.Getenv("TERM") != "dumb" }

// A Colour is the parameters of a terminal's "select graphic rendition" sequence.
type Colour string

// The colours, which can be joined with ";".
const (
	Plain  Colour = ""
	Bold   Colour = "1"
	Faint  Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Cyan   Colour = "36"
)

// Paint takes text that has been through text.Printable or text.Quote.
func (s Screen) Paint(c Colour, text string) string {
	if !s.Coloured || c == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Pager returns the shell command that pages this output, or "" if none should.
func (o *Output) Pager() string {
	if !IsCapableTerminal(o.file) {
		return ""
	}
	for _, variable := range []string{"GUARDFS_PAGER", "PAGER"} {
		if command, set := os.LookupEnv(variable); set {
			return strings.TrimSpace(command)
		}
	}
	if _, err := exec.LookPath("less"); err != nil {
		return ""
	}
	return "less"
}

// Page sends what write prints to o through a pager. A write may then wait
// for a person, as one to a pipe may, so write must not have the journal open when it prints.
func (o *Output) Page(command string, write func() error) error {
	pager := exec.Command("sh", "-c", command)
	pager.Stdout, pager.Stderr, pager.Env = o.file, os.Stderr, os.Environ()
	if _, set := os.LookupEnv("LESS"); !set {
		pager.Env = append(pager.Env, "LESS=FRX") // leave a short text on the screen, and pass colours
	}
	input, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	// The keyboard's signals are the pager's. To die of one would give the shell a terminal that is still in use.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, unix.SIGINT, unix.SIGQUIT)
	defer signal.Stop(interrupts)
	if err := pager.Start(); err != nil {
		return pagerFailure(command, err)
	}
	terminal := o.Writer
	o.Writer = bufio.NewWriter(input)
	err = errors.Join(write(), o.Flush())
	o.Writer = terminal
	input.Close()
	if failure := pager.Wait(); failure != nil && len(interrupts) == 0 {
		return pagerFailure(command, failure)
	}
	if errors.Is(err, unix.EPIPE) { // the person has read enough
		return nil
	}
	return err
}

func pagerFailure(command string, err error) error {
	return fmt.Errorf("the pager %s failed: %w; name another in GUARDFS_PAGER, or pass --no-pager", text.Quote(command), err)
}
