package jsonedit

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// A Deviation is something that [Parse] takes and plain JSON forbids.
type Deviation string

// The deviations.
const (
	Comment       Deviation = "a comment"
	TrailingComma Deviation = "a comma after the last item"
	ByteOrderMark Deviation = "a byte order mark"
	NotUTF8       Deviation = "a character that is not UTF-8"
)

// Deviations returns the first line on which the document takes each.
func (d *Document) Deviations() map[Deviation]int {
	lines := map[Deviation]int{}
	note := func(deviation Deviation, offset int) {
		if line := d.line(offset); lines[deviation] == 0 || line < lines[deviation] {
			lines[deviation] = line
		}
	}
	noteComment := func(extra hujson.Extra, end int) {
		if at := bytes.IndexByte(extra, '/'); at >= 0 {
			note(Comment, end-len(extra)+at)
		}
	}
	if d.mark != "" {
		note(ByteOrderMark, 0)
	}
	for value := range d.root.All() {
		noteComment(value.BeforeExtra, value.StartOffset)
		noteComment(value.AfterExtra, value.EndOffset+len(value.AfterExtra))
		switch content := value.Value.(type) {
		case *hujson.Object:
			noteComment(content.AfterExtra, value.EndOffset-1)
		case *hujson.Array:
			noteComment(content.AfterExtra, value.EndOffset-1)
		case hujson.Literal:
			if !utf8.Valid(content) {
				note(NotUTF8, value.StartOffset)
			}
		}
		if items := itemsOf(value); len(items) > 0 && d.hasComma(items[len(items)-1]) {
			note(TrailingComma, items[len(items)-1].comma())
		}
	}
	return lines
}

// Match returns the paths that fit a pattern of names joined by dots, in which * is any item of a list.
func (d *Document) Match(pattern string) []Path {
	paths := []Path{nil}
	for name := range strings.SplitSeq(pattern, ".") {
		var longer []Path
		for _, path := range paths {
			for _, item := range itemsOf(d.at(path)) {
				if _, listed := item.step.(int); item.step == name || listed && name == "*" {
					longer = append(longer, path.To(item.step))
				}
			}
		}
		paths = longer
	}
	return paths
}

// Kind names the kind of the value at a path, as in "a list". It is "" if there is none.
func (d *Document) Kind(path Path) string {
	if value := d.at(path); value != nil {
		return kindNames[value.Value.Kind()]
	}
	return ""
}

// Brief returns the value at a path as it is written, or if that is long or has parts, its kind.
func (d *Document) Brief(path Path) string {
	const longest = 40
	if literal, ok := d.at(path).Value.(hujson.Literal); ok && len(literal) <= longest {
		return string(literal)
	}
	return d.Kind(path)
}

// Fault returns an error that says where the value at a path stands, and what is wrong with it.
func (d *Document) Fault(path Path, format string, args ...any) error {
	return fmt.Errorf("line %d: %s %s", d.line(d.at(path).StartOffset), path, fmt.Sprintf(format, args...))
}
