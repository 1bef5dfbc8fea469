package repository

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"guardfs/internal/git"
)

// An index is what is staged, by path. A sparse one's folders are listed file by file.
type index map[string]entry

// An entry is all that an index says of one path. The zero entry is that of a path that it lacks.
type entry struct {
	content
	skipWorktree, assumeUnchanged bool
}

type content struct {
	// stages has a line "MODE ID STAGE" for each: one, or up to three in a conflict.
	stages      string
	intentToAdd bool
}

// The flags of an entry, as `ls-files --debug` shows them. Nothing else lists an intent to add.
const (
	assumeUnchangedFlag = 1 << 15
	intentToAddFlag     = 1 << 29
	skipWorktreeFlag    = 1 << 30
)

const folderMode = "040000 "

func isSparse(indexFile []byte) bool {
	return bytes.Contains(indexFile, []byte("sdir\x00\x00\x00\x00"))
}

// listIndex reads the tempRepo's index as it is. It needs no objects, so a sparse folder stays one entry.
func (s tempRepo) listIndex(sparse bool) (index, error) {
	args := []string{"ls-files", "-z", "--stage", "--debug"}
	if sparse {
		settings, err := os.ReadFile(s.path("config"))
		settings = append(settings, "[core]\nsparseCheckout\nsparseCheckoutCone\n[index]\nsparse\n"...)
		if err = errors.Join(err, s.putAll(files{"config": settings, "info/sparse-checkout": []byte("/*\n")})); err != nil {
			return nil, err
		}
		args = append(args, "--sparse")
	}
	output, err := s.git("", args...)
	listed := index{}
	for output != "" {
		var line, number string
		line, output, _ = strings.Cut(output, "\x00")
		_, output, _ = strings.Cut(output, "flags: ")
		number, output, _ = strings.Cut(output, "\n")
		flags, err := strconv.ParseUint(number, 16, 32)
		if err != nil {
			return nil, fmt.Errorf("git lists the index in an unknown form: %w", err)
		}
		stage, path, _ := strings.Cut(line, "\t")
		listed[path] = entry{
			content{listed[path].stages + stage + "\n", flags&intentToAddFlag != 0},
			flags&skipWorktreeFlag != 0, flags&assumeUnchangedFlag != 0,
		}
	}
	return listed, err
}

// tree lists the files of a commit or a tree, as an index would. Those of "" are none.
func (o *objects) tree(id string) (index, error) {
	if listed, known := o.trees[id]; known || id == "" {
		return listed, nil
	}
	if !isObjectID(id) || len(o.lacking([]string{id})) > 0 {
		return nil, fmt.Errorf("%s is no longer in the repository", short(id))
	}
	output, err := o.git("", "ls-tree", "-r", "-z", "--full-tree", "--end-of-options", id)
	if err != nil {
		return nil, err
	}
	listed := index{}
	for _, line := range git.Records(output) {
		about, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			listed[path] = entry{content: content{stages: fields[0] + " " + fields[2] + " 0\n"}}
		}
	}
	o.trees[id] = listed
	return listed, nil
}

func (o *objects) expand(sparse index) (index, error) {
	full := index{}
	for path, e := range sparse {
		rest, isFolder := strings.CutPrefix(e.stages, folderMode)
		if !isFolder {
			full[path] = e
			continue
		}
		inside, err := o.tree(strings.Fields(rest)[0])
		if err != nil {
			return nil, err
		}
		for name, file := range inside {
			full[path+name] = entry{content: file.content, skipWorktree: true}
		}
	}
	return full, nil
}

// editIndex makes the tempRepo's index, which says now, say wanted. The other entries keep what git has cached in them.
func (s tempRepo) editIndex(now, wanted index) error {
	var removals, additions, intents, skipped, assumed strings.Builder
	for _, path := range differing(now, wanted) {
		if fields := strings.Fields(now[path].stages); len(fields) > 0 {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(fields[1])), path)
		}
		e := wanted[path]
		if e.intentToAdd {
			if err := s.placeholder(path, e.stages); err != nil {
				return err
			}
			intents.WriteString(path + "\x00")
		} else {
			for stage := range strings.Lines(e.stages) {
				fmt.Fprintf(&additions, "%s\t%s\x00", strings.TrimSuffix(stage, "\n"), path)
			}
		}
		if e.skipWorktree {
			skipped.WriteString(path + "\x00")
		}
		if e.assumeUnchanged {
			assumed.WriteString(path + "\x00")
		}
	}
	for _, edit := range []struct{ input, command string }{
		{removals.String() + additions.String(), "update-index -z --index-info"},
		{intents.String(), "add --force --intent-to-add --pathspec-file-nul --pathspec-from-file=-"},
		{skipped.String(), "update-index --skip-worktree -z --stdin"},
		{assumed.String(), "update-index --assume-unchanged -z --stdin"},
	} {
		if edit.input != "" {
			if _, err := s.git(edit.input, strings.Fields(edit.command)...); err != nil {
				return err
			}
		}
	}
	// A split index would need its other half.
	if _, err := s.git("", "update-index", "--no-split-index", "--no-untracked-cache", "--force-write-index"); err != nil {
		return err
	}
	written, err := s.listIndex(false)
	if err == nil && !maps.Equal(written, wanted) {
		err = fmt.Errorf("git did not write the index entry of %q as it was asked to", differing(written, wanted)[0])
	}
	return err
}

// placeholder makes the file from which `git add --intent-to-add` takes a mode.
func (s tempRepo) placeholder(path, stages string) error {
	top, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer top.Close()
	first, _, _ := strings.Cut(path, "/")
	if strings.EqualFold(first, ".git") {
		return fmt.Errorf("the index has the invalid path %q", path)
	}
	if err := top.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	switch mode, _, _ := strings.Cut(stages, " "); mode {
	case "120000":
		return top.Symlink("placeholder", path)
	case "100755":
		return top.WriteFile(path, nil, 0o700)
	}
	return top.WriteFile(path, nil, 0o600)
}

// differing returns the keys that two maps disagree on, sorted.
func differing[M ~map[string]V, V comparable](a, b M) (keys []string) {
	return differingFunc(a, b, func(one, other V) bool { return one == other })
}

func differingFunc[M ~map[string]V, V any](a, b M, equal func(V, V) bool) (keys []string) {
	for key, value := range a {
		if other, there := b[key]; !there || !equal(value, other) {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, there := a[key]; !there {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
