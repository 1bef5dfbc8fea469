package plan

import (
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/journal"
	"guardfs/journal/disk"
	"guardfs/restore/internal/rewind"
)

// A source is where a file's earlier bytes are: at the start of a version, or of a file in the workspace.
type source struct {
	version *journal.Change
	path    string
}

func (p *Plan) open(from source) (*journal.Content, error) {
	if from.version != nil {
		return journal.ReadVersion(p.Journal, from.version)
	}
	fd, err := openRegular(p.Journal.Root(), from.path)
	if err != nil {
		return nil, err
	}
	return journal.FileContent(fd), nil
}

func openRegular(root int, path string) (int, error) {
	handle, err := disk.OpenPath(root, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	if stat, err := disk.StatFD(handle); err != nil || !stat.IsRegular() {
		return -1, unix.EINVAL
	}
	return disk.Reopen(handle, unix.O_RDONLY)
}

// findSource reports whether the file's earlier content can be had, and if not, says why.
func (p *Plan) findSource(file *rewind.File, path string) bool {
	if _, found := p.sources[file]; found {
		return true
	}
	from, problem := p.locate(file)
	if problem == "" && from.version != nil {
		problem = p.probe(from, file.Was.Size)
	}
	if problem != "" {
		p.Conflicts = append(p.Conflicts, Conflict{Path: path, Reason: problem, Lasting: true})
		return false
	}
	p.sources[file] = from
	return true
}

func (p *Plan) probe(from source, size int64) (problem string) {
	content, err := p.open(from)
	if err == nil {
		defer content.Close()
		err = content.Check(size)
	}
	switch {
	case errors.Is(err, unix.EACCES):
		return fmt.Sprintf("its version belongs to another user; root can take it from the quarantine, as version %d", from.version.Seq)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "its version was cut short; run `guardfs fsck`"
	case err != nil:
		return fmt.Sprintf("its version cannot be read (%v); run `guardfs fsck`", err)
	}
	return ""
}

func (p *Plan) locate(file *rewind.File) (from source, problem string) {
	change := file.Source
	switch {
	case change == nil || file.Was == nil:
		return from, "its content was not kept"
	case change.Content == journal.Purged:
		return from, "its version was purged"
	case !file.Was.IsRegular() || file.Was.Size == 0:
		return from, "" // the record is all of it
	case change.Content == journal.Kept:
		return source{version: change}, ""
	case change.Content == journal.Returned:
		return p.followReturn(change.Return)
	case change.Content == journal.Lost:
		return from, "its version is missing from the quarantine"
	case change.Op == journal.OpAppend:
		return p.followAppend(change, file)
	}
	return from, "its content was not kept"
}

// followAppend finds the bytes that a file had before an append. They are the
// start of its next version, or of the file itself if nothing has replaced them.
func (p *Plan) followAppend(appended *journal.Change, file *rewind.File) (source, string) {
	const broken = "an append keeps no copy, and the file was since changed outside guardfs or through a new link"
	unbroken := func(t trail, found *disk.Stat) bool {
		if t.leadsTo(found) {
			return true
		}
		return (t.left == nil && file.Unsure == nil || file.MayHaveLeft(found)) && found.ID.Is(appended.Before.ID) && found.Size >= appended.Before.Size
	}
	// Whatever its names have been, the changes themselves may have left the file in a known place.
	if n := liveName(file); n != nil && file.Left != nil && !p.Outside {
		if seen, err := p.look(n.Now); err == nil && (seen.unknown || seen.present() && seen.ID.Is(file.Left.ID) && seen.SameContent(&file.Left.Stat)) {
			return source{path: n.Now}, ""
		}
	}
	return p.follow(trail{path: appended.Path, seq: appended.Seq, left: appended.After}, unbroken, broken, func(trail) {})
}

// A Source is where bytes are now: at the start of a version, or else of the file at Path. With neither, there are none.
type Source struct {
	Version *journal.Change
	Path    string
}

// Earlier finds the bytes that a file had before the changes, or says why they cannot be had.
func Earlier(j journal.Journal, file *rewind.File) (found Source, problem string) {
	p := &Plan{Options: Options{Journal: j, Root: j.Root()}}
	from, problem := p.locate(file)
	return Source{from.version, from.path}, problem
}

// Open opens a source that has bytes. The caller closes the result.
func (s Source) Open(j journal.Journal) (*journal.Content, error) {
	return (&Plan{Options: Options{Journal: j}}).open(source{s.Version, s.Path})
}

// A Mark is a file as the change numbered Seq left it, at the path that it had then.
type Mark struct {
	Path string
	Seq  uint64
	Left disk.Stat
	// Until is a time after which only a later change can have touched the file.
	Until time.Time
}

// Later finds the bytes that a file had at a mark, or says why they cannot be had. They are the start
// of its next version, or of the file itself if nothing has replaced them.
func Later(j journal.Journal, mark Mark) (found Source, problem string) {
	const broken = "it was since changed or deleted outside guardfs, or through another link"
	p := &Plan{Options: Options{Journal: j, Root: j.Root()}}
	unbroken := func(t trail, found *disk.Stat) bool {
		return p.mayLeadTo(t, found) && (t.seq != mark.Seq || !mark.forgedBy(found))
	}
	from, problem := p.followLinks(trail{path: mark.Path, seq: mark.Seq, left: &journal.Outcome{Stat: mark.Left}}, unbroken, broken)
	return Source{from.version, from.path}, problem
}

// forgedBy reports whether a file with the mark's size and time, and no later change on record, has
// had its change time moved by what can only have been a write. A lent permission moves it harmlessly.
func (m Mark) forgedBy(found *disk.Stat) bool {
	left := m.Left
	explained := left.Mode != found.Mode || left.UID != found.UID || left.GID != found.GID || left.Links+found.Links != 2 || found.Perm()&0o600 != 0o600
	return !explained && left.ID.Is(found.ID) && left.Ctime != found.Ctime && found.Ctime.Time().After(m.Until.Add(clockSlack))
}
