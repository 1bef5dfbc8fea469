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

	"guardfs/journal"
	"guardfs/restore/internal/locate"
	"guardfs/restore/internal/rewind"
)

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
