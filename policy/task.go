package policy

import (
	"errors"
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"guardfs/internal/text"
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

const maxRuleLength = 1024

// wordsOf splits a rule as a shell would. A rule is compared with one program's arguments, so
// whatever a shell would act on could never match, and is an error.
func wordsOf(rule string) ([]string, error) {
	if len(rule) > maxRuleLength {
		return nil, fmt.Errorf("is over %d bytes long; keep only its first words", maxRuleLength)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(rule), "")
	if err != nil {
		return nil, errors.New(`is not a whole command; close its quotes, and write plain words like "cargo test"`)
	}
	if len(file.Stmts) == 0 {
		return nil, errors.New("is empty; name a program, or remove it")
	}
	statement := file.Stmts[0]
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	_, isJoined := statement.Cmd.(*syntax.BinaryCmd)
	switch {
	case isJoined || len(file.Stmts) > 1 || statement.Semicolon.IsValid():
		return nil, errors.New("has a pipe or a separator; give each command a rule of its own")
	case len(statement.Redirs) > 0:
		return nil, errors.New("has a redirect; leave that out, since any redirect inside the workspace is allowed")
	case !isCall || statement.Negated:
		return nil, errors.New(`is shell syntax; write a program and its first words, like "cargo test"`)
	case len(call.Assigns) > 0:
		return nil, errors.New("sets a variable; leave that out, since matching skips assignments")
	}
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		var isLiteral bool
		if words[i], isLiteral = literal(word.Parts, text.Unquoted); !isLiteral {
			return nil, errors.New("has a variable or a substitution; write the words out, or end the rule before it")
		}
	}
	if words[0] == "" || words[0][0] == '-' || strings.HasSuffix(words[0], "/") {
		return nil, errors.New(`does not start with a program; write it like "cargo test"`)
	}
	return words, nil
}

// literal returns a word less its quotes, unless a shell would expand part of it.
func literal(parts []syntax.WordPart, quotes text.Quoting) (word string, ok bool) {
	for _, part := range parts {
		piece, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			piece, ok = text.Unescape(part.Value, quotes), true
		case *syntax.SglQuoted:
			piece, ok = part.Value, !part.Dollar
		case *syntax.DblQuoted:
			piece, ok = literal(part.Parts, text.InQuotes)
		}
		if !ok {
			return "", false
		}
		word += piece
	}
	return word, true
}

// ruleOf spells words in one way, so that rules which differ only in spaces or quotes are duplicates.
func ruleOf(words []string) string {
	spelled := make([]string, len(words))
	for i, word := range words {
		startsOtherwise := i == 0 && (syntax.IsKeyword(word) || strings.Contains(word, "="))
		if spelled[i] = word; word == "" || startsOtherwise || strings.ContainsAny(word, " \t\r\n'\"\\$`|&;<>()#") {
			spelled[i] = text.SingleQuoted(word)
		}
	}
	return strings.Join(spelled, " ")
}
