package plan

import (
	"slices"
	"sync"
	"sync/atomic"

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

// inParallel has the workers call do with each number below count, and waits for them.
func inParallel(count int, do func(int)) {
	var group sync.WaitGroup
	var next atomic.Int64
	for range min(workers, count) {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	group.Wait()
}

// standsAlone reports whether n is a file to be made again that no other work depends on.
func standsAlone(n *rewind.Name) bool {
	return n.Gone && n.File.Type == unix.S_IFREG && len(n.File.Names) == 1
}

// recreateBatches makes the files that stand alone. Those of one folder are made
// one after another, since each one's record holds the time that the folder had before it.
func (a *applier) recreateBatches() error {
	var (
		failure atomic.Pointer[error]
		opening sync.Mutex // it may lift the mode of a folder above
	)
	fill := func(batch []*rewind.Name) error {
		folder := a.spots[batch[0].Parent]
		opening.Lock()
		fd, err := a.openFolder(folder, toChange)
		if opening.Unlock(); err != nil {
			return err
		}
		defer unix.Close(fd)
		dir := folder.path()
		for page := range slices.Chunk(batch, 256) {
			reviver := a.announce(dir, page)
			for _, n := range page {
				at := disk.Place{Dir: fd, Name: n.Base, Path: disk.Join(dir, n.Base)}
				if reviver == nil || !isSmallVersion(n.File) || reviver.Revive(at) != nil {
					err = a.recreateAlone(n, at)
				}
				if err != nil || failure.Load() != nil {
					return pathError(at.Path, err)
				}
				a.advance(1)
			}
		}
		return nil
	}
	inParallel(len(a.batches), func(i int) {
		if failure.Load() == nil {
			if err := fill(a.batches[i]); err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		}
	})
	slices.SortStableFunc(a.warnings, func(a, b Conflict) int { return disk.ComparePaths(a.Path, b.Path) })
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

// announce returns what revives the small versions among a folder's names, or nil.
func (a *applier) announce(dir string, names []*rewind.Name) journal.Reviver {
	reviver, ok := a.editor.(journal.Reviver)
	if !ok {
		return nil
	}
	var files []journal.Revival
	for _, n := range names {
		if isSmallVersion(n.File) {
			files = append(files, journal.Revival{Path: disk.Join(dir, n.Base), Step: n.File.Source.Step, Seq: n.File.Source.Seq})
		}
	}
	if len(files) == 0 || reviver.Expect(files) != nil {
		return nil
	}
	return reviver
}

// recreateAlone has the journal fill a small file. If anything is amiss, the general way deals with it.
func (a *applier) recreateAlone(n *rewind.Name, at disk.Place) error {
	if a.Outside || !isSmallVersion(n.File) {
		return a.recreate(n, at)
	}
	fd, err := createNameless(at.Dir)
	if err != nil {
		return a.recreate(n, at)
	}
	if a.Journal.Fill(fd, n.File.Source.Step, n.File.Source.Seq) != nil {
		unix.Close(fd)
		return a.recreate(n, at)
	}
	defer unix.Close(fd)
	return a.editor.Create(at, unix.S_IFREG, func() error { return disk.Link(fd, at) })
}
