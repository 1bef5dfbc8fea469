package plan

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/rewind"
)

// workers is how many folders are filled at once. Through a mount, each spends most of its time waiting for an answer.
const workers = 4

// Up to this size, the requests for a file cost more than its bytes.
const smallFile = 1 << 20

// isSmallVersion reports whether the file comes back just as one change kept it, and is small.
func isSmallVersion(file *rewind.File) bool {
	change := file.Source
	return change != nil && change.Content == journal.Kept && file.Was == change.Before && file.Was.IsRegular() &&
		file.Was.Size <= smallFile && !change.Returnable()
}

// standsAlone reports whether n is a file to be made again that no other work depends on.
func standsAlone(n *rewind.Name) bool {
	return n.Gone && n.File.Type == unix.S_IFREG && len(n.File.Names) == 1
}

// recreateBatches makes the files that stand alone. Those of one folder are made
// one after another, since each one's record holds the time that the folder had before it.
func (a *applier) recreateBatches(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, batch := range a.batches {
		group.Go(func() error { return a.do(ctx, 0, func() error { return a.recreateBatch(ctx, batch) }) })
	}
	err := group.Wait()
	slices.SortStableFunc(a.warnings, func(a, b Conflict) int { return disk.ComparePaths(a.Path, b.Path) })
	return err
}

func (a *applier) recreateBatch(ctx context.Context, batch []*rewind.Name) error {
	folder := a.positions[batch[0].Parent]
	a.opening.Lock()
	fd, err := a.openFolder(folder, toChange)
	if a.opening.Unlock(); err != nil {
		return err
	}
	defer unix.Close(fd)
	dir := folder.path()
	for page := range slices.Chunk(batch, 256) {
		copier := a.prepareCopies(dir, page)
		for _, n := range page {
			at := disk.Place{Dir: fd, Name: n.Base, Path: disk.Join(dir, n.Base)}
			err := a.do(ctx, 1, func() error {
				if copier != nil && isSmallVersion(n.File) && copier(at) == nil {
					return nil
				}
				return a.recreate(n, at)
			})
			if err != nil {
				return pathError(at.Path, err)
			}
		}
	}
	return nil
}

// prepareCopies returns what copies the small versions among a folder's names, or nil.
func (a *applier) prepareCopies(dir string, names []*rewind.Name) journal.Copier {
	var files []journal.RestoreTarget
	for _, n := range names {
		if isSmallVersion(n.File) {
			files = append(files, journal.RestoreTarget{Path: disk.Join(dir, n.Base), Step: n.File.Source.Step, Seq: n.File.Source.Seq})
		}
	}
	if len(files) > 0 {
		if copier, err := a.editor.PrepareCopies(files); err == nil {
			return copier
		}
	}
	return nil
}
