package journal

import (
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// Remove deletes surveyed entries, so that undo brings them back. It returns their step, also if it fails half way.
func Remove(j Journal, command string, entries []Surveyed) (step StepID, err error) {
	r := remover{}
	if store, unmounted := j.(*Store); unmounted {
		if step, err = store.StartStep(KindCommand, "", command); err != nil {
			return 0, err
		}
		r.recorder = Recorder{Store: store, Step: step, Unwatched: true}
	}
	// Caches go first, while the mount can still see the evidence for them.
	others := slices.DeleteFunc(slices.Clone(entries), func(entry Surveyed) bool { return entry.Cache != "" })
	caches := slices.DeleteFunc(slices.Clone(entries), func(entry Surveyed) bool { return entry.Cache == "" })
	for _, entry := range slices.Concat(caches, others) {
		err := atPath(j.Root(), entry.Path, func(at disk.Place) error { return r.remove(at, entry) })
		if err != nil && !disk.Absent(err) {
			return step, &fs.PathError{Op: "cannot remove", Path: entry.Path, Err: err}
		}
		if step == 0 && !entry.Unkept {
			if changes, _ := j.History(HistoryQuery{Path: entry.Path, Limit: 1}); len(changes) > 0 {
				step = changes[0].Step
			}
		}
	}
	return step, nil
}

type remover struct {
	recorder Recorder // has no store under a mount, which does the keeping
	noted    string   // the tree of the last OpDiscard
}

func (r *remover) remove(at disk.Place, entry Surveyed) error {
	mounted := r.recorder.Store == nil
	switch {
	case entry.Unkept:
		if !mounted && entry.Cache != r.noted {
			if err := r.recorder.Note(OpDiscard, entry.Cache, policy.AllowRegenerable); err != nil {
				return err
			}
			r.noted = entry.Cache
		}
		return os.RemoveAll(disk.FDPath(at.Dir) + "/" + at.Name)
	case mounted:
		return disk.Remove(at, entry.Stat.IsDir())
	}
	r.recorder.Cache = entry.Cache
	return storeEditor{r.recorder}.Remove(at, entry.Stat.IsDir())
}

func atPath(root int, path string, use func(disk.Place) error) error {
	dir, name := disk.Split(path)
	folder, err := disk.OpenFolder(root, dir)
	if err != nil {
		return err
	}
	defer unix.Close(folder)
	return use(disk.Place{Dir: folder, Name: name, Path: path})
}
