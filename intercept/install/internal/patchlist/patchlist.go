// Package patchlist adds a plugin to DSH's YAML list of patches and removes it, and leaves every
// other byte as it is.
//
// No YAML library writes a file back as it was, so the parser only finds places and the text is
// spliced. The result is parsed again, and refused unless all other rows mean what they did.
package patchlist

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Has reports whether the list inserts a plugin with this id.
func Has(text, id string) bool {
	list, err := parse(text)
	return err == nil && find(list, id) != nil
}

// Insert makes the list load the module at path under an id. Its errors name the line.
func Insert(text, id, path string) (string, error) {
	list, err := parse(text)
	if err != nil {
		return "", err
	}
	if found := find(list, id); found != nil && member(found.plugin, "name").Value == path {
		return text, nil
	}
	if text, err = Remove(text, id); err != nil {
		return "", err
	}
	if list, err = parse(text); err != nil {
		return "", err
	}
	name, _ := json.Marshal(path) // a JSON string is a YAML string
	var edited string
	if list.Style&yaml.FlowStyle != 0 {
		at := offset(text, list.Line, list.Column) + len("[")
		edited = text[:at] + fmt.Sprintf("{insert: [{id: %s, name: %s}]}, ", id, name) + text[at:]
	} else {
		indent := strings.Repeat(" ", max(list.Column-1, 0))
		edited = appendLines(text, indent+"- insert:", indent+"    - id: "+id, indent+"      name: "+string(name))
	}
	if after, err := parse(edited); err == nil {
		if added := find(after, id); added != nil && added.detach() != nil && same(after, list) {
			return edited, nil
		}
	}
	return "", fmt.Errorf("line %d: a row cannot be added to the list as it is written; write it with one `- ` to a row, and no end marker", max(list.Line, 1))
}

// appendLines ends the text as it ended before: with a line break, or without.
func appendLines(text string, lines ...string) string {
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	if strings.TrimPrefix(text, byteOrderMark) == "" || strings.HasSuffix(text, "\n") {
		return text + strings.Join(lines, newline) + newline
	}
	return text + newline + strings.Join(lines, newline)
}

// Remove takes out every plugin with this id, and each row that held nothing else.
func Remove(text, id string) (string, error) {
	list, err := parse(text)
	if err != nil {
		return "", err
	}
	found := find(list, id)
	if found == nil {
		return text, nil
	}
	node := found.detach()
	edited := cutLines(text, node)
	if list.Style&yaml.FlowStyle != 0 {
		row := regexp.MustCompile(`\{insert: \[\{id: ` + regexp.QuoteMeta(id) + `, name: "(\\.|[^"\\])*"\}\]\}(, ?)?`)
		edited = row.ReplaceAllString(text, "")
	}
	if after, err := parse(edited); err != nil || !same(after, list) {
		return "", fmt.Errorf("line %d: the row for %s cannot be told apart from its neighbours; remove it by hand", node.Line, id)
	}
	return Remove(edited, id)
}

func cutLines(text string, node *yaml.Node) string {
	last := node
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	before, after := text[:offset(text, node.Line, 1)], text[offset(text, last.Line+1, 1):]
	if after == "" && !strings.HasSuffix(text, "\n") {
		before = strings.TrimSuffix(strings.TrimSuffix(before, "\n"), "\r")
	}
	return before + after
}

const byteOrderMark = "\ufeff"

// offset converts the parser's position, which counts characters from 1.
func offset(text string, line, column int) int {
	rest := strings.TrimPrefix(text, byteOrderMark)
	for range line - 1 {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	for i := range rest {
		if column--; column == 0 {
			return len(text) - len(rest) + i
		}
	}
	return len(text)
}

// parse returns the list, which is empty if the file has no more than comments.
func parse(text string) (*yaml.Node, error) {
	if strings.Contains(text, "\x00") {
		return nil, errors.New("line 1: the text is not UTF-8")
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if err == nil {
		if err = decoder.Decode(&second); err == nil {
			return nil, fmt.Errorf("line %d: a second document begins, where one list belongs", second.Line)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, withLine(text, err)
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" && document.Content[0].Value == "" {
		return &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}, nil
	}
	list := document.Content[0]
	if list.Kind != yaml.SequenceNode {
		return nil, fmt.Errorf("line %d: the file holds no list of patches", list.Line)
	}
	return list, nil
}

// withLine supplies the line, which the parser leaves out of some errors: it is the first at which the text fails so.
func withLine(text string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(cause, "line ") {
		return errors.New(cause)
	}
	number, end := 0, 0
	for line := range strings.Lines(text) {
		number, end = number+1, end+len(line)
		if soFar := yaml.Unmarshal([]byte(text[:end]), &yaml.Node{}); soFar != nil && soFar.Error() == err.Error() {
			break
		}
	}
	return fmt.Errorf("line %d: %s", number, cause)
}

// An insertion is a plugin and the nodes above it.
type insertion struct{ list, row, plugins, plugin *yaml.Node }

func find(list *yaml.Node, id string) *insertion {
	for _, row := range list.Content {
		plugins := member(row, "insert")
		for _, plugin := range plugins.Content {
			if member(plugin, "id").Value == id {
				return &insertion{list, row, plugins, plugin}
			}
		}
	}
	return nil
}

// detach takes the plugin out of the parsed list, with its row if it is alone there, and returns what it took.
func (in *insertion) detach() *yaml.Node {
	parent, node := in.plugins, in.plugin
	if len(in.plugins.Content) == 1 {
		parent, node = in.list, in.row
	}
	parent.Content = slices.DeleteFunc(parent.Content, func(n *yaml.Node) bool { return n == node })
	return node
}

// member returns an empty node if there is no such key.
func member(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}

func same(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Tag == b.Tag && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, same)
}
