// Package tomlfile reads a TOML file as a list of settings that know their lines, and words errors
// about them. No message carries text from the file that a terminal would act on.
package tomlfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"guardfs/internal/disk"
	"guardfs/internal/text"
)

const maxSize = 1 << 20

// File is a file of valid TOML.
type File struct {
	Content  []byte // as on disk
	Text     string // in UTF-8
	Settings []Setting
}

// Setting is one key with its value. A table is a setting too, and precedes those inside it.
type Setting struct {
	Key   []string // with the tables that hold it
	Value Value
}

// Value is a value of any type.
type Value struct {
	Kind  Kind
	Text  string  // a string's content, or a number as written
	Items []Value // an array's elements
	Line  int
}

// Kind is the type of a value, worded to fit in a message.
type Kind string

// The types of TOML.
const (
	String     Kind = "a string"
	Integer    Kind = "a whole number"
	Float      Kind = "a decimal number"
	Bool       Kind = "a boolean"
	Time       Kind = "a date or time"
	Array      Kind = "an array"
	Table      Kind = "a table"
	TableArray Kind = "an array of tables"
)

// Read parses the file at path. If there is none, it returns nil and no error.
func Read(path string) (*File, error) {
	content, err := disk.ReadRegular(path, maxSize)
	if err != nil {
		return nil, readError(path, err)
	}
	decoded := text.Decode(content)
	// The parser below gives positions but checks only syntax; the decoder also finds repeated keys.
	if err := toml.Unmarshal(decoded, new(map[string]any)); err != nil {
		return nil, syntaxError(path, err)
	}
	return &File{Content: content, Text: string(decoded), Settings: settingsOf(decoded)}, nil
}

func readError(path string, err error) error {
	switch {
	case disk.Absent(err):
		if _, err := os.Lstat(path); err == nil {
			return Errorf(path, 0, "the file is a broken symlink; fix or remove it")
		}
		return nil
	case errors.Is(err, disk.ErrIrregular):
		return Errorf(path, 0, "not a regular file; replace it with a TOML file, or remove it")
	case errors.Is(err, disk.ErrTooLarge):
		return Errorf(path, 0, "the file is larger than 1 MiB; shorten or remove it")
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Errorf(path, 0, "%w; make the file readable, or remove it", err)
}

func syntaxError(path string, err error) error {
	line := 0
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ = decodeErr.Position()
	}
	cause := text.Printable(text.Shorten(strings.TrimPrefix(err.Error(), "toml: "), 200))
	return Errorf(path, line, "%s; correct the TOML syntax", cause)
}

// Errorf returns an error of the form "path:line: cause". Line 0 stands for the whole file.
func Errorf(path string, line int, format string, args ...any) error {
	place := text.Printable(path)
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	return fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...))
}

// Quote makes text from a file fit for a message: short, and with nothing that a terminal acts on.
func Quote(value string) string { return strconv.Quote(text.Shorten(value, 80)) }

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
