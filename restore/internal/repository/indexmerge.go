package repository

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"maps"
	"os"
	"slices"
	"strings"
)

func (r *repository) reverseIndex(folder string) ([]Write, error) {
	path := folder + "/index"
	now, editable, err := r.readIndex(r.history.now, folder)
	if err != nil {
		return nil, err
	}
	wanted := maps.Clone(now)
	for _, run := range r.runs {
		if !run.touched[path] {
			continue
		}
		before, _, err := r.readIndex(run.asFound, folder)
		after, _, otherErr := r.readIndex(run.asLeft, folder)
		if err = cmp.Or(err, otherErr); err != nil {
			return nil, err
		}
		if err := r.reverseEntries(path, run.bases[folder], before, after, wanted); err != nil {
			return nil, err
		}
	}
	if maps.Equal(now, wanted) {
		return nil, nil
	}
	// To edit a sparse index, git would write trees. It makes a full one sparse again by itself.
	if editable == nil {
		fresh, err := r.newTempRepo(false)
		if now, editable = nil, &fresh; err != nil {
			return nil, err
		}
	}
	if err := editable.editIndex(now, wanted); err != nil {
		return nil, err
	}
	content, err := os.ReadFile(editable.path("index"))
	if err != nil {
		return nil, err
	}
	return r.needed([]Write{{Path: path, Content: content}})
}

// readIndex also returns a tempRepo that has the index, unless that is sparse.
func (r *repository) readIndex(read view, folder string) (index, *tempRepo, error) {
	content, err := read(folder + "/index")
	if err != nil || content == nil {
		return index{}, nil, err
	}
	s, err := r.newTempRepo(false)
	if err != nil {
		return nil, nil, err
	}
	contents := files{"index": content}
	// A split index names its other half right after this tag and a length.
	const tag, header = "link\x00", len("link") + 4
	idLength := map[string]int{"sha1": 20, "sha256": 32}[r.hash]
	for rest := content; bytes.Contains(rest, []byte(tag)); rest = rest[len(tag):] {
		if rest = rest[bytes.Index(rest, []byte(tag)):]; len(rest) >= header+idLength {
			name := "sharedindex." + hex.EncodeToString(rest[header:header+idLength])
			if shared, err := r.history.everAt(folder + "/" + name); err == nil {
				contents[name] = shared
			}
		}
	}
	if err := s.putAll(contents); err != nil {
		return nil, nil, err
	}
	listed, err := s.listIndex(isSparse(content))
	if err != nil || !isSparse(content) {
		return listed, &s, err
	}
	listed, err = r.objects.expand(listed)
	return listed, nil, err
}

// reverseEntries takes one run back in wanted. An entry goes back only on top of the same committed
// file as it had, or it would stage the reverse of a commit that stays.
func (r *repository) reverseEntries(file string, base base, before, after, wanted index) error {
	changed := differing(before, after)
	var committedBefore, committed index
	baseKnown := true
	if base.before != base.wanted && len(changed) > 0 {
		var err error
		if committed, err = r.objects.tree(base.wanted); err != nil {
			return err
		}
		committedBefore, err = r.objects.tree(base.before)
		baseKnown = err == nil
	}
	var ids []string
	for _, path := range changed {
		ids = append(ids, before[path].blobs()...)
	}
	lacking, now := r.objects.lacking(ids), maps.Clone(wanted)
	keep := func(path, why string) {
		if wanted.set(path, now[path]); len(before[path].blobs()) == 1 {
			why += "; before, it was the blob " + short(before[path].blobs()[0])
		}
		r.conflict(file, "%q stays as it is, since %s", path, why)
	}
	for _, path := range changed {
		was, left, e := before[path], after[path], now[path]
		recommitted := committed[path] != committedBefore[path]
		if !baseKnown {
			recommitted = committed[path].content == e.content
		}
		switch {
		case was.content == left.content || was.content == e.content:
		case recommitted && base.before != base.after && was.content == committedBefore[path].content:
			r.diverges = true // it only followed HEAD, and still does
			continue
		case recommitted:
			keep(path, "it has been committed")
			continue
		case e.content != left.content:
			keep(path, "it has been staged again")
			continue
		case slices.ContainsFunc(was.blobs(), func(id string) bool { return lacking[id] }) && (!r.objects.partial || !was.skipWorktree): // else it was never fetched
			keep(path, "git has pruned what was staged")
			continue
		default:
			e.content = was.content
		}
		if e.skipWorktree == left.skipWorktree {
			e.skipWorktree = was.skipWorktree
		}
		if e.assumeUnchanged == left.assumeUnchanged {
			e.assumeUnchanged = was.assumeUnchanged
		}
		wanted.set(path, e)
	}
	folders := foldersIn(wanted)
	for _, path := range changed {
		if now[path].stages == "" && wanted[path].stages != "" && collides(path, wanted, folders) {
			keep(path, "something that was staged later is in its way")
		}
	}
	return nil
}

func (i index) set(path string, e entry) {
	if i[path] = e; e.stages == "" {
		delete(i, path)
	}
}

// blobs returns the objects that an entry needs. A submodule's commit is in another repository.
func (c content) blobs() (ids []string) {
	for stage := range strings.Lines(c.stages) {
		if fields := strings.Fields(stage); fields[0] != "160000" && !c.intentToAdd {
			ids = append(ids, fields[1])
		}
	}
	return ids
}
