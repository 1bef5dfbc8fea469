package policy

import (
	"errors"
	"fmt"
	"strings"

	"guardfs/policy/internal/tomlfile"
)

// A Task says what an unattended job may run. The empty one allows nothing by name, and still holds
// the job inside the workspace.
type Task struct {
	// AllowTools holds the names of programs that may run with any arguments.
	AllowTools []string `json:"allow_tools"`
	// AllowCommands holds the words that a command may start with, those of Profiles among them.
	AllowCommands []string `json:"allow_commands"`
	Profiles      []string `json:"profiles"`
	// Source is the file that it came from, with any #ID, or "auto".
	Source string `json:"source"`
	// Detected means that the workspace's files chose the profiles.
	Detected bool `json:"detected"`
}

func newTask(source string) *Task {
	return &Task{AllowTools: []string{}, AllowCommands: []string{}, Profiles: []string{}, Source: source}
}

// Prefixes returns each of AllowCommands as its words.
func (t *Task) Prefixes() ([][]string, error) {
	prefixes := make([][]string, len(t.AllowCommands))
	for i, rule := range t.AllowCommands {
		var err error
		if prefixes[i], err = wordsOf(rule); err != nil {
			return nil, fmt.Errorf("allow_commands: %s %w", tomlfile.Quote(rule), err)
		}
	}
	return prefixes, nil
}

// A taskList is one key of a task policy, in an evals.json and in the configuration alike.
type taskList struct {
	name, example string
	// add's error completes a sentence that starts with the entry.
	add func(t *Task, entry string) error
}

const taskTable = "guard"

var taskLists = []taskList{
	{"allow_tools", `["cargo"]`, (*Task).addTool},
	{"allow_commands", `["cargo test"]`, (*Task).addCommand},
	{"profiles", `["language/rust"]`, (*Task).addProfile},
}

func (t *Task) addTool(name string) error {
	words, err := wordsOf(name)
	switch {
	case err != nil:
		return err
	case len(words) > 1:
		return errors.New("is more than a program's name; move it to allow_commands")
	case words[0] != name || strings.ContainsAny(name, "/*?"):
		return errors.New(`is not a program's bare name; write it with no folder, wildcard or quotes, like "cargo"`)
	}
	t.AllowTools = appendNew(t.AllowTools, name)
	return nil
}

func (t *Task) addCommand(rule string) error {
	words, err := wordsOf(rule)
	if err == nil {
		t.AllowCommands = appendNew(t.AllowCommands, ruleOf(words))
	}
	return err
}

func taskKeys() (keys []key) {
	for _, list := range taskLists {
		keys = append(keys, key{taskTable + "." + list.name, tomlfile.Array, list.example, list.parse})
	}
	return keys
}

func (l taskList) parse(_, key string, value tomlfile.Value) ([]edit, *problem) {
	if len(value.Items) > maxEntries {
		return nil, problemAt(value, "%s has more than %d entries; allow whole tools, or shorter prefixes", key, maxEntries)
	}
	if len(value.Items) == 0 {
		value.Text = "[]"
		return []edit{taskEdit(key, value, func(*Task) {})}, nil
	}
	var edits []edit
	for _, item := range value.Items {
		if item.Kind != tomlfile.String {
			return nil, notAString(key, item)
		}
		if err := l.add(newTask(""), item.Text); err != nil {
			return nil, problemAt(item, "%s: %s %v", key, tomlfile.Quote(item.Text), err)
		}
		edits = append(edits, taskEdit(key, item, func(t *Task) { _ = l.add(t, item.Text) }))
	}
	return edits, nil
}

// taskTableEdit makes the table a task policy even if it has no keys.
func taskTableEdit(value tomlfile.Value) edit {
	value.Text = "{...}"
	return taskEdit(taskTable, value, func(*Task) {})
}

// taskEdit changes the task policy of the file being read, which replaces an earlier file's whole.
// Any task policy is tighter than none, but one may be looser than another.
func taskEdit(key string, value tomlfile.Value, change func(*Task)) edit {
	file := func(p *Policy) string { return p.Sources[len(p.Sources)-1].Path }
	replaces := func(p *Policy) bool { return p.Task != nil && p.Task.Source != file(p) }
	return edit{key: key, value: value, loosens: replaces, apply: func(p *Policy) {
		if p.Task == nil || replaces(p) {
			p.Task = newTask(file(p))
		}
		change(p.Task)
	}}
}
