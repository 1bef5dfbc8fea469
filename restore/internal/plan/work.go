package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

// findWork lists what is left to do, now that the tree says exactly what is wanted.
func (p *Plan) findWork() error {
	p.findSourcesAtOnce()
	for _, n := range p.live() {
		if file := n.File; file.LiveName() == n && !file.Made {
			if err := p.findWorkInPlace(n); err != nil {
				return err
			}
		}
	}
	err := p.findPlacings(p.tree.Root, "")
	for _, n := range p.removals {
		if !p.displaced[n] { // else its path is listed as restored
			p.act(Remove, n, n.Now)
		}
	}
	return err
}

func (p *Plan) act(effect journal.Effect, n *rewind.Name, path string) {
	action := rewind.Difference{Effect: effect, Path: path, Type: n.File.Type, Name: n}
	if was := n.File.Was; effect == Restore && was != nil && was.IsRegular() {
		action.Size = was.Size
	}
	if effect == MoveBack {
		action.Path, action.To = n.Now, path
	}
	p.Actions = append(p.Actions, action)
}

// lacksItsTime reports whether a recovery may have been killed between writing a file and setting its time.
func (p *Plan) lacksItsTime(file *rewind.File, seen liveEntry) bool {
	return file.Source != nil && seen.Mtime != file.Was.Mtime && locate.ByUnfinishedRecovery(p.memo, file.Source.Step, seen.Mtime)
}

func (p *Plan) findWorkInPlace(n *rewind.Name) error {
	file, path := n.File, n.Now
	if p.placed[n] {
		path = n.Path()
	}
	if file.Was == nil && file.Mtime == nil {
		return nil
	}
	seen, err := p.look(n.Now)
	if err != nil {
		return err
	}
	if file.Rewritten && (!p.isAsItWas(file, n.Now, seen) || p.lacksItsTime(file, seen)) {
		if p.findSource(file, path) {
			p.rewrites = append(p.rewrites, n)
			p.act(Restore, n, path)
		}
		return nil
	}
	if n.IsDir() && seen.present() && seen.Mtime.Time().After(p.Until) && (file.Left == nil || file.Left.Mtime != seen.Mtime) {
		file.Mtime = nil
	}
	if file.Was == nil {
		return nil
	}
	want := *file.Was
	if n.IsDir() || seen.present() && (file.Rewritten || file.Left != nil && !seen.SameContent(&file.Left.Stat)) {
		want.Mtime = seen.Mtime // it dates content that stays; a folder's is set last of all
	}
	if seen.IsRegular() && n.Now == path && want.Mtime != seen.Mtime && locate.ByRecovery(p.memo, 0, seen.Mtime) {
		want.Mtime = seen.Mtime // a build may not have seen it yet
	}
	if seen.unknown || !p.hasAttrs(n.Now, &want) {
		p.resets[n] = &want
		p.act(Reset, n, path)
	} else if n.IsDir() && !file.EntriesChanged && file.Mtime != nil && *file.Mtime != seen.Mtime {
		p.act(Reset, n, path)
	}
	return nil
}

func (p *Plan) findPlacings(dir *rewind.Name, path string) error {
	for _, n := range dir.Entries() {
		at := disk.Join(path, n.Base)
		switch {
		case n.Gone && n.IsDir() && n.File.Was == nil:
			if err := p.recallFolder(n, at); err != nil {
				return err
			}
			p.act(Restore, n, at)
		case n.Gone && (n.IsDir() || n.File.LiveName() != nil || p.findSource(n.File, at)):
			p.act(Restore, n, at)
		case n.Gone:
			n.Lift()
			// With nothing to put in its place, what stands there is better left.
			if occupant := p.tree.Live[disk.Join(dir.Now, n.Base)]; !dir.Gone && occupant != nil && occupant.Made && !occupant.IsDir() {
				p.spare(occupant)
			}
		case dir.Gone || n.Now != n.OldPlace():
			p.act(MoveBack, n, at)
		}
		if err := p.findPlacings(n, at); err != nil {
			return err
		}
	}
	return nil
}

// recallFolder gives a folder that has to be made again the attributes that it last had.
func (p *Plan) recallFolder(n *rewind.Name, path string) error {
	last, err := locate.First(p.Journal, journal.HistoryQuery{Path: path, Only: journal.ContentLoss})
	if last != nil && last.Before.IsDir() && !p.Outside {
		n.File.Was = last.Before
	}
	return err
}

// findSource reports whether the file's earlier content can be had, and if not, says why.
func (p *Plan) findSource(file *rewind.File, path string) bool {
	if _, found := p.sources[file]; found {
		return true
	}
	from, problem := locate.Earlier(p.memo, file)
	if problem == "" && from.Version != nil {
		problem = p.probe(from, file.Was.Size)
	}
	if problem != "" {
		p.lasting(path, problem)
		return false
	}
	p.sources[file] = from
	return true
}

// findSourcesAtOnce does findSource's work for many files with one question to
// the journal. It leaves every file with a problem for findSource to explain.
func (p *Plan) findSourcesAtOnce() {
	var files []*rewind.File
	for n := range p.tree.Root.All {
		if standsAlone(n) && isSmallVersion(n.File) && n.File.Was.Size > 0 {
			files = append(files, n.File)
		}
	}
	slices.SortFunc(files, func(a, b *rewind.File) int { return cmp.Compare(a.Source.Seq, b.Source.Seq) }) // as the journal has them
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(workers)
	for page := range slices.Chunk(files, 1024) {
		group.Go(func() error {
			versions := make([]journal.Wanted, len(page))
			for i, file := range page {
				versions[i] = journal.Wanted{Step: file.Source.Step, Seq: file.Source.Seq, Size: file.Was.Size}
			}
			readable, err := p.Journal.Readable(versions)
			mu.Lock()
			defer mu.Unlock()
			for i, ok := range readable {
				if ok {
					p.sources[page[i]] = locate.Source{Version: page[i].Source}
				}
			}
			return err
		})
	}
	_ = group.Wait() // findSource meets the failure again
}

func (p *Plan) probe(from locate.Source, size int64) (problem string) {
	content, err := from.Open(p.Journal)
	if err == nil {
		defer content.Close()
		err = content.Check(size)
	}
	switch {
	case errors.Is(err, unix.EACCES):
		return fmt.Sprintf("its version belongs to another user; root can take it from the quarantine, as version %d", from.Version.Seq)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "its version was cut short; run `guardfs fsck`"
	case err != nil:
		return fmt.Sprintf("its version cannot be read (%v); run `guardfs fsck`", err)
	}
	return ""
}
