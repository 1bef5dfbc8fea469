// Package jsonedit changes values in a JSON file, which may have comments and trailing commas,
// and leaves every other byte as it is.
//
// Remove is the exact inverse of adding, down to the containers that were made on the way. The layout
// tells which those are: one that is made here sets its first item on a new line, while an item that
// goes into an empty container of the person's follows the bracket directly.
package jsonedit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// A Path leads from the top of a document to a value, by names (string) and indexes (int).
type Path []any

// To returns a longer path.
func (p Path) To(steps ...any) Path { return slices.Concat(p, Path(steps)) }

func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&text, "[%d]", index)
		} else {
			fmt.Fprintf(&text, ".%s", step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// The kinds of container.
const (
	Object hujson.Kind = '{'
	Array  hujson.Kind = '['
)

var kindNames = map[hujson.Kind]string{
	Object: "an object", Array: "a list", '"': "a string", '0': "a number", 'n': "null", 't': "true", 'f': "false",
}

const byteOrderMark = "\ufeff"

// A Document is an object and the text around it. A copy can be edited without harm to the original.
type Document struct {
	mark, text string
	root       hujson.Value
	// fresh means that the file was blank, so that the top object is not the person's either.
	fresh bool
	spent bool
	err   error
}

// Parse takes a blank file for an empty object. Its errors name the line.
func Parse(content string) (*Document, error) {
	text, marked := strings.CutPrefix(content, byteOrderMark)
	d := &Document{}
	if marked {
		d.mark = byteOrderMark
	}
	if strings.Contains(text, "\x00") {
		return nil, errors.New("line 1: the text is not UTF-8")
	}
	if d.fresh = strings.TrimSpace(text) == ""; d.fresh {
		text = "{}\n"
	}
	if d.load(text); d.err != nil {
		return nil, d.err
	}
	if kind := d.root.Value.Kind(); kind != Object {
		return nil, fmt.Errorf("line %d: the file holds %s, where an object belongs", d.line(d.root.StartOffset), kindNames[kind])
	}
	return d, nil
}

func (d *Document) load(text string) {
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		// The parser wants a line break after a last comment, which the agents do not.
		if again, stillErr := hujson.Parse([]byte(text + "\n")); stillErr == nil {
			root, err = again, nil
		}
	}
	if err != nil {
		d.err = errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
		return
	}
	d.text, d.root = text, root
}

// Result returns the edited file.
func (d *Document) Result() (string, error) { return d.mark + d.text, d.err }

// Spent reports whether Remove has emptied a file that was made here.
func (d *Document) Spent() bool { return d.spent }

// Has reports whether there is a value at a path.
func (d *Document) Has(path Path) bool { return d.at(path) != nil }

// Text returns a string's content or another literal as written, and "" for anything else.
func (d *Document) Text(path Path) string {
	if value := d.at(path); value != nil {
		if literal, ok := value.Value.(hujson.Literal); ok {
			return literal.String()
		}
	}
	return ""
}

// Len returns the length of a list, and 0 for anything else.
func (d *Document) Len(path Path) int {
	if value := d.at(path); value != nil && value.Value.Kind() == Array {
		return len(itemsOf(value))
	}
	return 0
}

// Names returns the names in an object, in order.
func (d *Document) Names(path Path) []string {
	var names []string
	for _, item := range itemsOf(d.at(path)) {
		if name, ok := item.step.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// Expect fails if there is a value at a path and it is of another kind, or there are two: parsers
// disagree on which of them counts.
func (d *Document) Expect(path Path, kind hujson.Kind) error {
	seen := false
	for _, item := range itemsOf(d.at(path[:len(path)-1])) {
		if item.step != path[len(path)-1] {
			continue
		}
		line := d.line(item.first.StartOffset)
		if seen {
			return fmt.Errorf("line %d: %s is given twice", line, path)
		}
		if seen = true; item.value.Value.Kind() != kind {
			return fmt.Errorf("line %d: %s is %s, where %s belongs", line, path, kindNames[item.value.Value.Kind()], kindNames[kind])
		}
	}
	return nil
}

func (d *Document) line(offset int) int { return 1 + strings.Count(d.text[:offset], "\n") }

// An item is a member of an object or an element of a list.
type item struct {
	step  any
	first *hujson.Value // the name, or in a list the value
	value *hujson.Value
}

// comma returns where the comma after the item stands, if it has one.
func (it item) comma() (offset int) { return it.value.EndOffset + len(it.value.AfterExtra) }

func itemsOf(container *hujson.Value) []item {
	if container == nil {
		return nil
	}
	var items []item
	switch c := container.Value.(type) {
	case *hujson.Object:
		for i := range c.Members {
			member := &c.Members[i]
			items = append(items, item{member.Name.Value.(hujson.Literal).String(), &member.Name, &member.Value})
		}
	case *hujson.Array:
		for i := range c.Elements {
			items = append(items, item{i, &c.Elements[i], &c.Elements[i]})
		}
	}
	return items
}

func indexOf(items []item, step any) int {
	return slices.IndexFunc(items, func(it item) bool { return it.step == step })
}

func (d *Document) at(path Path) *hujson.Value {
	value := &d.root
	for _, step := range path {
		items := itemsOf(value)
		i := indexOf(items, step)
		if i < 0 {
			return nil
		}
		value = items[i].value
	}
	return value
}
