package journal

import (
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"guardfs/journal/disk"
	"guardfs/policy"
)

// Remove deletes surveyed entries, so that undo brings them back. It returns their step, also if it fails half way.
func Remove(j Journal, command string, entries []Surveyed) (step StepID, err error) {
	remove := Plain{}.Remove // a mount does the keeping
	discard := func(string) error { return nil }
	if store, unmounted := j.(*Store); unmounted {
		if step, err = store.StartStep(KindCommand, "", command); err != nil {
			return 0, err
		}
		recorder, noted := Recorder{Store: store, Step: step, Unwatched: true}, ""
		remove = storeEditor{recorder}.Remove
		discard = func(tree string) error {
			if tree == noted {
				return nil
			}
			noted = tree
			return recorder.Note(OpDiscard, tree, policy.AllowRegenerable)
		}
	}
	// Caches go first, while the mount can still see the evidence for them.
	kept := slices.DeleteFunc(slices.Clone(entries), func(entry Surveyed) bool { return entry.Regenerable != "" })
	caches := slices.DeleteFunc(slices.Clone(entries), func(entry Surveyed) bool { return entry.Regenerable == "" })
	for _, entry := range append(caches, kept...) {
		err := atPath(j.Root(), entry.Path, func(at disk.Place) error {
			if entry.Regenerable == "" {
				return remove(at, entry.Stat.IsDir())
			}
			if err := discard(entry.Regenerable); err != nil {
				return err
			}
			return os.RemoveAll(disk.FDPath(at.Dir) + "/" + at.Name)
		})
		if err != nil && !disk.Absent(err) {
			return step, &fs.PathError{Op: "cannot remove", Path: entry.Path, Err: err}
		}
		if step == 0 {
			if changes, _ := j.History(HistoryQuery{Path: entry.Path, Limit: 1}); len(changes) > 0 && entry.Regenerable == "" {
				step = changes[0].Step
			}
		}
	}
	return step, nil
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
