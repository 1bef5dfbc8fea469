package jsonedit

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/tailscale/hujson"
)

// Set puts a value at a path, and makes the objects on the way. An equal value stays as it is written.
func (d *Document) Set(path Path, value any) {
	if old := d.at(path); old != nil {
		if text := d.render(value, d.indentAt(old.StartOffset)); !equal(old, text) {
			d.load(d.text[:old.StartOffset] + text + d.text[old.EndOffset:])
		}
		return
	}
	parent, name := path[:len(path)-1], path[len(path)-1].(string)
	if !d.Has(parent) {
		d.Set(parent, map[string]any{name: value})
		return
	}
	d.insert(d.at(parent), string(hujson.String(name))+": ", value)
}

// Append adds a value to the end of a list, and makes the list if there is none.
func (d *Document) Append(list Path, value any) {
	if !d.Has(list) {
		d.Set(list, []any{value})
		return
	}
	d.insert(d.at(list), "", value)
}

func equal(old *hujson.Value, text string) bool {
	plain := old.Clone()
	plain.Minimize()
	var a, b any
	return json.Unmarshal(plain.Pack(), &a) == nil && json.Unmarshal([]byte(text), &b) == nil && reflect.DeepEqual(a, b)
}

// insert adds a last item, after any comment on the one before it.
func (d *Document) insert(container *hujson.Value, label string, value any) {
	items := itemsOf(container)
	outer := d.indentAt(container.StartOffset)
	at, indent := container.StartOffset+1, outer+d.unit()
	var lead, trail string
	var last item
	ownLine := false
	if len(items) > 0 {
		last, lead = items[len(items)-1], " "
		if at = last.value.EndOffset; d.hasComma(last) {
			at, trail = last.comma()+1, ","
		}
		if ownLine = strings.Contains(string(last.first.BeforeExtra), "\n"); ownLine {
			indent = d.indentAt(last.first.StartOffset)
		}
	}
	tail := d.text[at : container.EndOffset-1]
	if comments := strings.TrimRight(tail, space); comments != "" {
		at += len(comments)
		if rest, _, broken := strings.Cut(tail[len(comments):], "\n"); broken {
			at += len(strings.TrimSuffix(rest, "\r"))
			ownLine = true
		}
	}
	if d.fresh && container == &d.root && len(items) == 0 {
		ownLine, trail = true, d.newline()
	}
	if ownLine {
		lead = d.newline() + indent
	} else {
		indent = d.indentAt(at)
	}
	text := d.text[:at] + lead + label + d.render(value, indent) + trail + d.text[at:]
	if len(items) > 0 && trail == "" {
		text = text[:last.value.EndOffset] + "," + text[last.value.EndOffset:]
	}
	d.load(text)
}

const space = " \t\r\n"

func (d *Document) hasComma(it item) bool { return d.text[it.comma()] == ',' }

func (d *Document) render(value any, indent string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(indent, d.unit())
	if err := encoder.Encode(value); err != nil {
		d.err = err
	}
	return strings.ReplaceAll(strings.TrimSuffix(text.String(), "\n"), "\n", d.newline())
}

func (d *Document) newline() string {
	if strings.Contains(d.text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// indentAt returns the indentation of the line that holds an offset.
func (d *Document) indentAt(offset int) string {
	line := d.text[strings.LastIndexByte(d.text[:offset], '\n')+1 : offset]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// unit returns one level of the file's indentation.
func (d *Document) unit() string {
	for _, member := range itemsOf(&d.root) {
		if indent := d.indentAt(member.first.StartOffset); indent != "" {
			return indent
		}
	}
	return "  "
}

// Remove takes out the value at a path, with the containers that were made for it alone.
func (d *Document) Remove(path Path) {
	container := d.at(path[:len(path)-1])
	items := itemsOf(container)
	i := indexOf(items, path[len(path)-1])
	if i < 0 {
		return
	}
	if len(items) > 1 || !d.madeFor(container, items[0]) {
		d.cut(items, i)
		return
	}
	if len(path) > 1 {
		d.Remove(path[:len(path)-1])
		return
	}
	d.load(d.text[:container.StartOffset] + "{}" + d.text[container.EndOffset:])
	d.spent = strings.Trim(d.text, space) == "{}"
}

// madeFor reports whether a container has the layout of one that was made for its only item, and no comment.
func (d *Document) madeFor(container *hujson.Value, only item) bool {
	before := string(only.first.BeforeExtra)
	after := d.text[only.value.EndOffset : container.EndOffset-1]
	return strings.Contains(before, "\n") && strings.Trim(before+after, space+",") == ""
}

// cut takes out one item, one comma and the space that led up to the item. Comments stay.
func (d *Document) cut(items []item, i int) {
	it, text := items[i], d.text
	from, to := it.first.StartOffset, it.value.EndOffset
	if d.hasComma(it) {
		text = text[:it.comma()] + text[it.comma()+1:]
	}
	before := string(it.first.BeforeExtra)
	blank := before[len(strings.TrimRight(before, space)):]
	rest, _, _ := strings.Cut(text[to:], "\n")
	switch lineBreak := strings.LastIndexByte(blank, '\n'); {
	case i == 0 && len(items) > 1 && before == "":
		to = len(text) - len(strings.TrimLeft(text[to:], space)) // the next item takes its place at the bracket
	case lineBreak < 0:
		from -= len(blank)
	case strings.Trim(rest, space) == "" || !endsInLineComment(before[:len(before)-len(blank)+lineBreak]):
		from -= len(blank) - len(strings.TrimSuffix(blank[:lineBreak], "\r"))
	}
	text = text[:from] + text[to:]
	if i > 0 && !d.hasComma(it) {
		comma := items[i-1].comma()
		text = text[:comma] + text[comma+1:]
	}
	d.load(text)
}

// endsInLineComment reports whether text that followed this space directly would be commented out.
func endsInLineComment(extra string) bool { return !hujson.Extra(extra).IsValid() }
