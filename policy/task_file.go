package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"guardfs/internal/disk"
	"guardfs/internal/text"
	"guardfs/policy/internal/tomlfile"
)

const (
	autoTask = "auto"
	// maxEvalsSize leaves room for the prompts that share the file.
	maxEvalsSize = 32 << 20
)

// LoadTask returns the task policy that "FILE", "FILE#ID" or "auto" names. FILE is an evals.json, from
// dir. Where it has no guard for the entry, the profiles are detected in the workspace.
func LoadTask(name, dir, workspace string) (*Task, error) {
	if name == autoTask {
		return detectTask(autoTask, workspace), nil
	}
	if name == "" {
		return nil, errors.New("the task's name is empty; give FILE, FILE#ID or auto")
	}
	if !filepath.IsAbs(name) {
		name = strings.TrimSuffix(dir, "/") + "/" + strings.TrimPrefix(name, "./")
	}
	path, id, hasID := splitTaskName(name)
	task, err := readTask(path, id, hasID)
	if err != nil {
		return nil, tomlfile.Errorf(path, 0, "%w", err)
	}
	if task == nil {
		return detectTask(name, workspace), nil
	}
	task.Source = name
	return task, nil
}

// splitTaskName takes the longest start that is a file, since both a file's name and an id may hold a #.
func splitTaskName(name string) (path, id string, hasID bool) {
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end], '#') {
		if info, err := os.Stat(name[:end]); err == nil && !info.IsDir() {
			return name[:end], strings.TrimPrefix(name[end:], "#"), end < len(name)
		}
	}
	folder, base := filepath.Split(name)
	base, id, hasID = strings.Cut(base, "#")
	return folder + base, id, hasID
}

// An object keeps its keys as they are spelled. A struct would take them in any case.
type object map[string]json.RawMessage

// readTask returns nil if no guard applies. It checks every guard, so that a mistake shows at the first eval of a run.
func readTask(path, id string, hasID bool) (*Task, error) {
	file, err := readEvals(path)
	if err != nil {
		return nil, err
	}
	fallback, err := parseGuard(file[taskTable])
	if err != nil {
		return nil, err
	}
	var evals []object
	if raw := file["evals"]; raw != nil && json.Unmarshal(raw, &evals) != nil {
		return nil, errors.New(`evals must be an array of objects; write it like "evals": [{"id": "first"}]`)
	}
	var ids []string
	var picked []*Task
	for i, eval := range evals {
		own, isNamed := idOf(eval["id"])
		label := fmt.Sprintf("number %d", i+1)
		if isNamed {
			label = tomlfile.Quote(own)
			ids = append(ids, label)
		}
		task, err := parseGuard(eval[taskTable])
		if err != nil {
			return nil, fmt.Errorf("eval %s: %w", label, err)
		}
		if isNamed && own == id {
			picked = append(picked, task)
		}
	}
	switch {
	case !hasID:
		return fallback, nil
	case len(picked) == 0:
		return nil, fmt.Errorf("no eval has the id %s; %s", tomlfile.Quote(id), suggestID(ids))
	case len(picked) > 1:
		return nil, fmt.Errorf("%d evals have the id %s; give each its own", len(picked), tomlfile.Quote(id))
	}
	return cmp.Or(picked[0], fallback), nil
}

func readEvals(path string) (file object, err error) {
	content, err := disk.ReadRegular(path, maxEvalsSize)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a readable evals.json of up to 32 MiB, or auto to detect the profiles", err)
	}
	content = text.Decode(content)
	err = json.Unmarshal(content, &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(content[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w; correct the JSON syntax", line, err)
	}
	if err != nil || file == nil {
		return nil, errors.New(`the file is not a JSON object; write it like {"guard": {}, "evals": []}`)
	}
	return file, nil
}

// idOf returns a string's content, or a number as it is written.
func idOf(raw json.RawMessage) (id string, ok bool) {
	if len(raw) > 0 && raw[0] == '"' {
		err := json.Unmarshal(raw, &id)
		return id, err == nil
	}
	var number json.Number
	err := json.Unmarshal(raw, &number)
	return number.String(), err == nil && number != ""
}

func suggestID(ids []string) string {
	const most = 12
	if len(ids) == 0 {
		return "the file has no evals with ids, so name it without #ID"
	}
	if len(ids) > most {
		ids = append(ids[:most], "...")
	}
	return "choose from " + strings.Join(ids, ", ")
}

// parseGuard returns nil for a guard that is absent or null.
func parseGuard(raw json.RawMessage) (*Task, error) {
	var guard object
	if raw != nil && json.Unmarshal(raw, &guard) != nil {
		return nil, errors.New(`guard must be an object; write it like "guard": {"allow_commands": ["cargo test"]}`)
	}
	if guard == nil {
		return nil, nil
	}
	task := newTask("")
	var known []string
	for _, list := range taskLists {
		if known = append(known, list.name); guard[list.name] != nil {
			if err := list.addAll(task, guard[list.name]); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(guard)) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown key %s in guard; use %s", tomlfile.Quote(name), strings.Join(known, ", "))
		}
	}
	return task, nil
}

func (l taskList) addAll(task *Task, raw json.RawMessage) error {
	var entries []*string
	if json.Unmarshal(raw, &entries) != nil || entries == nil || slices.Contains(entries, nil) {
		return fmt.Errorf("guard.%s must be an array of strings; write it like %q: %s", l.name, l.name, l.example)
	}
	if len(entries) > maxEntries {
		return fmt.Errorf("guard.%s has more than %d entries; allow whole tools, or shorter prefixes", l.name, maxEntries)
	}
	for _, entry := range entries {
		if err := l.add(task, *entry); err != nil {
			return fmt.Errorf("guard.%s: %s %w", l.name, tomlfile.Quote(*entry), err)
		}
	}
	return nil
}
