package repository

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
)

// objects knows which of a repository's objects are left, and brings back those that were pruned under guard.
type objects struct {
	tempRepo
	history *history
	steps   map[journal.StepID]journal.Step
	folder  string
	// tips are the values of the refs now, from which git has kept all.
	tips []string
	// partial means that the repository fetches files as it needs them.
	partial bool

	trees map[string]index
	// complete says of an object whether all that it leads to can be had.
	complete map[string]bool
	// pruned are those for which that takes the quarantine.
	pruned []string
	// quarantine has the deleted objects too. It is made when first needed.
	quarantine *tempRepo
	// prunedLater means that not all of those were deleted by the steps, whose undo brings them back anyway.
	prunedLater bool
	open        func() (tempRepo, error)
	err         error
}

func short(id string) string { return id[:min(len(id), 12)] }

func (r *repository) openObjects(now refs) (*objects, error) {
	o := &objects{
		history: r.history, steps: r.steps, folder: r.path + "/objects",
		trees: map[string]index{}, complete: map[string]bool{},
	}
	root := r.history.journal.Root()
	workspace, err := disk.PathOf(root)
	if err != nil {
		return nil, err
	}
	o.open = func() (tempRepo, error) {
		s, err := r.newTempRepo(false)
		if shallow, absent := locate.ReadFile(root, r.path+"/shallow"); err == nil && absent == nil {
			err = s.put("shallow", shallow)
		}
		if err != nil {
			return s, err
		}
		return s, s.borrow(filepath.Join(workspace, o.folder))
	}
	for _, value := range now.values {
		if isObjectID(value) {
			o.tips = append(o.tips, value)
		}
	}
	o.partial = slices.ContainsFunc(locate.Names(root, o.folder+"/pack"), func(name string) bool { return strings.HasSuffix(name, ".promisor") })
	if o.tempRepo, err = o.open(); err != nil {
		return nil, err
	}
	o.tips, err = o.existing(o.tips)
	return o, err
}

// git runs where all the objects that are known of can be read.
func (o *objects) git(input string, args ...string) (string, error) {
	return cmp.Or(o.quarantine, &o.tempRepo).git(input, args...)
}

func (s tempRepo) existing(ids []string) (found []string, err error) {
	output, err := s.git(lines("", ids), "cat-file", "--batch-check=%(objectname)")
	for line := range strings.Lines(output) {
		if fields := strings.Fields(line); len(fields) == 1 {
			found = append(found, fields[0])
		}
	}
	return found, err
}

func lines(prefix string, ids []string) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(prefix + id + "\n")
	}
	return text.String()
}

// walk lists what the objects lead to, and no ref does. It fails if any of that is missing.
func (o *objects) walk(s tempRepo, ids []string) (string, error) {
	args := []string{"rev-list", "--objects", "--no-object-names", "--stdin"}
	if o.partial {
		args = append(args, "--missing=allow-any")
	}
	return s.git(lines("", ids)+lines("^", o.tips), args...)
}

// whole returns the objects that a tempRepo has with all that they lead to.
func (o *objects) whole(s tempRepo, ids []string) []string {
	var sift func([]string) []string
	sift = func(ids []string) []string {
		if len(ids) == 0 {
			return nil
		}
		if _, err := o.walk(s, ids); err == nil {
			return ids
		} else if len(ids) == 1 {
			return nil
		}
		return slices.Concat(sift(ids[:len(ids)/2]), sift(ids[len(ids)/2:]))
	}
	found, err := s.existing(ids)
	o.err = cmp.Or(o.err, err)
	return sift(found)
}

// lacking returns those of some objects that can no longer be had whole.
func (o *objects) lacking(ids []string) map[string]bool {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !isObjectID(id) || strings.Trim(id, "0") == "" })
	unchecked := func() []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			_, known := o.complete[id]
			return known
		})
	}
	if rest := unchecked(); len(rest) > 0 {
		for _, id := range o.whole(o.tempRepo, rest) {
			o.complete[id] = true
		}
	}
	if rest := unchecked(); len(rest) > 0 {
		if o.quarantine == nil && o.err == nil {
			o.err = o.openQuarantine()
		}
		for _, id := range rest {
			o.complete[id] = false
		}
		if o.err == nil {
			for _, id := range o.whole(*o.quarantine, rest) {
				o.complete[id], o.pruned = true, append(o.pruned, id)
			}
		}
	}
	lacking := map[string]bool{}
	for _, id := range ids {
		if !o.complete[id] {
			lacking[id] = true
		}
	}
	return lacking
}

// openQuarantine copies the objects and packs that were deleted since the changes began.
func (o *objects) openQuarantine() error {
	s, err := o.open()
	if err != nil {
		return err
	}
	for _, change := range o.history.load(journal.HistoryQuery{Path: o.folder, Below: true, Only: journal.ContentLoss}) {
		name := strings.TrimPrefix(change.Path, o.folder+"/")
		dir, _ := disk.Split(name)
		isPack := dir == "pack" && (strings.HasSuffix(name, ".pack") || strings.HasSuffix(name, ".idx"))
		if change.Content == journal.Kept && change.Before.IsRegular() && (isPack || len(dir) == 2) {
			_, own := o.steps[change.Step]
			o.prunedLater = o.prunedLater || !own
			if err := s.put("objects/"+name, nil); err != nil {
				return err
			}
			if err := copyVersion(o.history.journal, change, s.path("objects/"+name)); err != nil {
				return err
			}
		}
	}
	o.quarantine = &s
	return nil
}

func copyVersion(j locate.Journal, change *journal.Change, to string) error {
	kept, err := j.OpenVersion(change)
	if err != nil {
		return errUnreadable(err)
	}
	defer kept.Close()
	fd, err := unix.Open(to, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return kept.CopyTo(fd, change.Before.Size)
}

// bringBackObjects adds a pack with what is needed from the quarantine.
func (r *repository) bringBackObjects() error {
	o := r.objects
	if len(o.pruned) == 0 || !o.prunedLater {
		return nil
	}
	list, err := o.walk(*o.quarantine, o.pruned)
	if err != nil {
		return err
	}
	name, err := o.quarantine.git(list, "pack-objects", "--quiet", "pack")
	if err != nil {
		return err
	}
	var writes []Write
	for _, suffix := range []string{".pack", ".idx"} {
		file := "pack-" + strings.TrimSpace(name) + suffix
		content, err := os.ReadFile(filepath.Join(o.quarantine.dir, file))
		if err != nil {
			return err
		}
		writes = append(writes, Write{Path: o.folder + "/pack/" + file, Content: content})
	}
	writes, err = r.needed(writes)
	r.Writes = append(r.Writes, writes...)
	return err
}
