package repository

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// refs are a repository's refs and reflogs. Whatever its format, each goes by the path that it would have as a file.
type refs struct {
	common string // the git folder that has the branches
	values map[string]string
	logs   map[string]reflog
}

// unknown is the value of a ref that cannot be told.
const unknown = "?"

// reftableHead is what the file HEAD has when the real one is in a reftable.
const reftableHead = "ref: refs/heads/.invalid\n"

func isSymbolic(value string) bool { return strings.HasPrefix(value, "ref: ") }

func isObjectID(value string) bool {
	return (len(value) == 40 || len(value) == 64) && strings.Trim(value, "0123456789abcdef") == ""
}

func (s refs) clone() refs { return refs{s.common, maps.Clone(s.values), maps.Clone(s.logs)} }

func (s refs) set(ref, value string) {
	if s.values[ref] = value; value == "" {
		delete(s.values, ref)
	}
}

// target returns the ref that another names, or "".
func (s refs) target(ref string) string {
	if name, ok := strings.CutPrefix(s.values[ref], "ref: "); ok {
		return s.common + "/" + name
	}
	return ""
}

// resolve returns the object that a ref leads to, or "".
func (s refs) resolve(ref string) string {
	const deepest = 5 // as in git
	for i := 0; i < deepest && s.target(ref) != ""; i++ {
		ref = s.target(ref)
	}
	return s.values[ref]
}

// isRefFile reports whether a tempRepo's file holds refs or a reflog.
func isRefFile(name string) bool {
	return name == "packed-refs" || strings.HasPrefix(name, "refs/") || strings.HasPrefix(name, "logs/") || name == strings.ToUpper(name)
}

// add takes in the files of one git folder.
func (s refs) add(folder string, contents files) error {
	for line := range strings.Lines(string(contents["packed-refs"])) {
		if id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); isObjectID(id) {
			s.values[folder+"/"+name] = id
		} else if line[0] != '#' && line[0] != '^' {
			return errors.New("its packed-refs is damaged")
		}
	}
	for name, content := range contents {
		if ref, isLog := strings.CutPrefix(name, "logs/"); isLog {
			s.logs[folder+"/"+ref] = parseReflog(content)
		} else if name != "packed-refs" && content != nil {
			s.values[folder+"/"+name] = cmp.Or(string(bytes.TrimSpace(content)), "nothing")
		}
	}
	return nil
}

// readRefs fails if a file that matters cannot be read. Any other ref that cannot be is unknown.
func (r *repository) readRefs(read view, matters func(path string) bool) (refs, error) {
	found := refs{r.path, map[string]string{}, map[string]reflog{}}
	for _, folder := range r.folders {
		contents, err := r.refFiles(read, folder, matters)
		if err == nil {
			err = found.add(folder, contents)
		}
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

func (r *repository) refFiles(read view, folder string, matters func(path string) bool) (files, error) {
	list := folder + "/reftable/tables.list"
	tables, err := read(list)
	if err != nil && matters(list) {
		return nil, err
	} else if tables != nil {
		return r.fromReftable(folder, tables)
	}
	contents := files{}
	for _, path := range slices.Concat([]string{folder + "/HEAD", folder + "/packed-refs"}, r.history.list(folder+"/refs"), r.history.list(folder+"/logs")) {
		name := path[len(folder)+1:]
		isLog := strings.HasPrefix(name, "logs/")
		if isLog && !matters(path) && name != "logs/refs/stash" {
			continue
		}
		content, err := read(path)
		switch {
		case err == nil:
			contents[name] = content
		case matters(path):
			return nil, err
		case !isLog && name != "packed-refs":
			contents[name] = []byte(unknown)
		}
	}
	if string(contents["HEAD"]) == reftableHead {
		return files{"HEAD": []byte(unknown)}, nil
	}
	return contents, nil
}

// fromReftable has git turn a stack of tables into files.
func (r *repository) fromReftable(folder string, list []byte) (files, error) {
	if known := r.history.unpacked[string(list)]; known != nil {
		return known, nil
	}
	stack := files{"reftable/tables.list": list}
	for _, name := range strings.Fields(string(list)) {
		if strings.Contains(name, "/") {
			return nil, errors.New("its tables.list is damaged")
		}
		var err error
		if stack["reftable/"+name], err = r.history.everAt(folder + "/reftable/" + name); err != nil {
			return nil, err
		}
	}
	contents, err := r.migrate(stack, true, isRefFile)
	r.history.unpacked[string(list)] = contents
	return contents, err
}

// migrate puts refs of one format into a tempRepo, and takes them out in the other.
func (r *repository) migrate(from files, isReftable bool, wanted func(name string) bool) (files, error) {
	s, err := r.newTempRepo(isReftable)
	if err == nil {
		err = s.putAll(from)
	}
	to := "--ref-format=reftable"
	if isReftable {
		to = "--ref-format=files"
	}
	if err == nil {
		_, err = s.git("", "refs", "migrate", to)
	}
	if err != nil {
		return nil, err
	}
	return s.take(wanted)
}

// writeRefs returns what turns the refs that one git folder has now into the wanted ones.
func (r *repository) writeRefs(folder string, now, wanted refs) ([]Write, error) {
	elsewhere := func(ref string) bool {
		in, _ := r.split(ref)
		return in != folder
	}
	values := slices.DeleteFunc(differing(now.values, wanted.values), elsewhere)
	logs := slices.DeleteFunc(differingLogs(now, wanted), elsewhere)
	tables, err := r.history.now(folder + "/reftable/tables.list")
	if err != nil || len(values)+len(logs) == 0 {
		return nil, err
	}
	if tables != nil {
		return r.writeReftable(folder, tables, wanted)
	}
	// What goes is first, since a name may be needed for a folder. A packed ref must go before the file that hides it.
	var removals, additions []Write
	gone := map[string]bool{}
	for _, ref := range values {
		if value := wanted.values[ref]; value == "" {
			removals, gone[ref[len(folder)+1:]] = append(removals, Write{Path: ref}), true
		} else {
			additions = append(additions, Write{Path: ref, Content: []byte(value + "\n")})
		}
	}
	for _, ref := range logs {
		if path := folder + "/logs" + ref[len(folder):]; len(wanted.logs[ref]) == 0 {
			removals = append(removals, Write{Path: path})
		} else {
			additions = append(additions, Write{Path: path, Content: wanted.logs[ref].bytes()})
		}
	}
	packed, err := r.history.now(folder + "/packed-refs")
	if err != nil {
		return nil, err
	}
	return r.needed(slices.Concat([]Write{{Path: folder + "/packed-refs", Content: packedWithout(packed, gone)}}, removals, additions))
}

func differingLogs(a, b refs) []string {
	return slices.DeleteFunc(differingFunc(a.logs, b.logs, slices.Equal), func(ref string) bool { return len(a.logs[ref])+len(b.logs[ref]) == 0 })
}

func packedWithout(packed []byte, gone map[string]bool) []byte {
	rest, dropping := packed[:0:0], false
	for line := range strings.Lines(string(packed)) {
		if _, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); line[0] != '^' { // that is more of the line above
			dropping = gone[name]
		}
		if !dropping {
			rest = append(rest, line...)
		}
	}
	return rest
}

// writeReftable replaces a whole stack, since git has no command that puts an entry into the middle of a reflog.
func (r *repository) writeReftable(folder string, list []byte, wanted refs) ([]Write, error) {
	contents := files{}
	for ref, value := range wanted.values {
		if in, name := r.split(ref); in == folder {
			if contents[name] = []byte(value + "\n"); len(wanted.logs[ref]) > 0 {
				contents["logs/"+name] = wanted.logs[ref].bytes()
			}
		}
	}
	stack, err := r.migrate(contents, false, func(name string) bool { return strings.HasPrefix(name, "reftable/") })
	if err != nil {
		return nil, err
	}
	written := refs{r.path, map[string]string{}, map[string]reflog{}}
	back, err := r.migrate(stack, true, isRefFile)
	if err = cmp.Or(err, written.add(folder, back)); err != nil {
		return nil, err
	}
	for ref, value := range wanted.values {
		if in, name := r.split(ref); in == folder && (written.values[ref] != value || len(written.logs[ref]) != len(wanted.logs[ref])) {
			return nil, fmt.Errorf("git did not write %s as it was asked to; a reftable needs git 2.48 or later", name)
		}
	}
	var writes []Write
	for _, name := range slices.Sorted(maps.Keys(stack)) { // a table's name starts with a digit, so the list is last
		writes = append(writes, Write{Path: folder + "/" + name, Content: stack[name]})
	}
	for _, name := range strings.Fields(string(list)) {
		writes = append(writes, Write{Path: folder + "/reftable/" + name})
	}
	return r.needed(writes)
}
