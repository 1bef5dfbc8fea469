package tomlfile

import (
	"cmp"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

// walker flattens the syntax tree, so that headers, dotted keys and inline tables all read alike.
type walker struct {
	newlines []int // offsets
	settings []Setting
}

func settingsOf(text []byte) []Setting {
	var w walker
	for offset, c := range text {
		if c == '\n' {
			w.newlines = append(w.newlines, offset)
		}
	}
	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			w.addKeyValue(table, node)
			continue
		}
		var line int
		table, line = w.key(nil, node)
		w.settings = append(w.settings, Setting{table, w.value(node, line)})
	}
	return w.settings
}

func (w *walker) addKeyValue(table []string, node *unstable.Node) {
	key, line := w.key(table, node)
	w.settings = append(w.settings, Setting{key, w.value(node.Value(), line)})
	if node.Value().Kind == unstable.InlineTable {
		for children := node.Value().Children(); children.Next(); {
			w.addKeyValue(key, children.Node())
		}
	}
}

// maxKeyDepth is deeper than any real key. Every setting copies its table's name, so without a
// bound a hostile file could cost memory by the square of its size.
const maxKeyDepth = 8

func (w *walker) key(table []string, node *unstable.Node) (key []string, line int) {
	key = slices.Clone(table)
	for parts := node.Key(); parts.Next(); {
		line = w.line(parts.Node())
		if len(key) < maxKeyDepth {
			key = append(key, string(parts.Node().Data))
		}
	}
	return key, line
}

// value converts node. Not every node has a position, so line is that of its key or array.
func (w *walker) value(node *unstable.Node, line int) Value {
	value := Value{Kind: cmp.Or(kinds[node.Kind], Time), Text: string(node.Data), Line: line}
	if node.Kind == unstable.Array {
		for items := node.Children(); items.Next(); {
			item, itemLine := items.Node(), line
			if item.Raw.Length > 0 {
				itemLine = w.line(item)
			}
			value.Items = append(value.Items, w.value(item, itemLine))
		}
	}
	return value
}

func (w *walker) line(node *unstable.Node) int {
	before, _ := slices.BinarySearch(w.newlines, int(node.Raw.Offset))
	return before + 1
}

// kinds lacks only the several kinds of date and time.
var kinds = map[unstable.Kind]Kind{
	unstable.String: String, unstable.Integer: Integer, unstable.Float: Float, unstable.Bool: Bool,
	unstable.Array: Array, unstable.Table: Table, unstable.InlineTable: Table, unstable.ArrayTable: TableArray,
}
