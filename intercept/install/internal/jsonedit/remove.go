package jsonedit

import (
	"strings"

	"github.com/tailscale/hujson"
)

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
