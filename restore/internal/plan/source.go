package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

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
	var collect func(dir *rewind.Name)
	collect = func(dir *rewind.Name) {
		for _, n := range dir.Children {
			if n == nil {
				continue
			}
			if collect(n); standsAlone(n) && isSmallVersion(n.File) && n.File.Was.Size > 0 {
				files = append(files, n.File)
			}
		}
	}
	collect(p.tree.Root)
	slices.SortFunc(files, func(a, b *rewind.File) int { return cmp.Compare(a.Source.Seq, b.Source.Seq) }) // as the journal has them
	pages := slices.Collect(slices.Chunk(files, 1024))
	answers := make([][]bool, len(pages))
	inParallel(len(pages), func(page int) {
		versions := make([]journal.Wanted, len(pages[page]))
		for i, file := range pages[page] {
			versions[i] = journal.Wanted{Step: file.Source.Step, Seq: file.Source.Seq, Size: file.Was.Size}
		}
		answers[page], _ = p.Journal.Readable(versions)
	})
	for page, readable := range answers {
		for i, ok := range readable {
			if file := pages[page][i]; ok {
				p.sources[file] = locate.Source{Version: file.Source}
			}
		}
	}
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
