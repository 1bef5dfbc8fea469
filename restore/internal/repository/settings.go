package repository

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"guardfs/internal/git"
)

// settings are the values of each key in one of git's configuration files.
type settings map[string][]string

func (s settings) last(key string) string {
	if values := s[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// settingsFile is where a tempRepo has the file that is being read or edited. git does not obey one of that name.
const settingsFile = "settings"

func (r *repository) readSettings(read view, path string) (settings, error) {
	content, err := read(path)
	if known, ok := r.settings[string(content)]; ok || err != nil {
		return known, err
	}
	if err := r.plain.put(settingsFile, content); err != nil {
		return nil, err
	}
	output, err := r.plain.git("", "config", "--file", r.plain.path(settingsFile), "--no-includes", "-z", "--list")
	if err != nil {
		return nil, err
	}
	found := settings{}
	for _, record := range git.Records(output) {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true"
		}
		found[key] = append(found[key], value)
	}
	r.settings[string(content)] = found
	return found, nil
}

// reverseSettings leaves the keys that name the format of the refs if keepsFormat says that those stay in today's.
func (r *repository) reverseSettings(path string, keepsFormat bool) ([]Write, error) {
	now, err := r.readSettings(r.history.now, path)
	if err != nil {
		return nil, err
	}
	wanted := maps.Clone(now)
	for _, run := range r.runs {
		if !run.touched[path] {
			continue
		}
		before, err := r.readSettings(run.asFound, path)
		after, otherErr := r.readSettings(run.asLeft, path)
		if err = cmp.Or(err, otherErr); err != nil {
			return nil, err
		}
		for _, key := range differingFunc(before, after, slices.Equal) {
			switch {
			case keepsFormat && (key == "extensions.refstorage" || key == "core.repositoryformatversion"):
			case slices.Equal(wanted[key], after[key]):
				wanted[key] = before[key]
			case !slices.Equal(wanted[key], before[key]):
				r.conflict(path, "%q has been set since, and stays", key)
			}
		}
	}
	return r.writeSettings(path, now, wanted)
}

func (r *repository) writeSettings(path string, now, wanted settings) ([]Write, error) {
	content, err := r.history.now(path)
	err = cmp.Or(err, r.plain.put(settingsFile, content))
	edit := func(args ...string) {
		if err == nil {
			_, err = r.plain.git("", append([]string{"config", "--file", r.plain.path(settingsFile)}, args...)...)
		}
	}
	keys := differingFunc(now, wanted, slices.Equal)
	for _, key := range keys {
		if len(now[key]) > 0 {
			edit("--unset-all", "--", key)
		}
		for _, value := range wanted[key] {
			edit("--add", "--", key, value)
		}
	}
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	if content, err = os.ReadFile(r.plain.path(settingsFile)); err != nil {
		return nil, err
	}
	return r.needed([]Write{{Path: path, Content: content}})
}
