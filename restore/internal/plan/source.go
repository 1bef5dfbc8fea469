package plan

import (
	"errors"
	"fmt"
	"io"
	"strings"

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
	path, left := appended.Path, appended.After
	unbroken := func(found *disk.Stat) bool {
		if left != nil && left.SameContent(found) {
			return true
		}
		return (left == nil && file.Unsure == nil || file.MayHaveLeft(found)) && found.ID.Is(appended.Before.ID) && found.Size >= appended.Before.Size
	}
	// Whatever its names have been, the changes themselves may have left the file in a known place.
	if n := liveName(file); n != nil && file.Left != nil && !p.Outside {
		if seen, err := p.look(n.Now); err == nil && (seen.unknown || seen.present() && seen.ID.Is(file.Left.ID) && seen.SameContent(&file.Left.Stat)) {
			return source{path: n.Now}, ""
		}
	}
	for seq := appended.Seq; ; {
		next, err := p.nextChange(path, seq)
		if err != nil {
			return source{}, err.Error()
		}
		if next == nil {
			if stat, err := disk.StatPath(p.Journal.Root(), path); err != nil || !unbroken(&stat) {
				return source{}, broken
			}
			return source{path: path}, ""
		}
		seq = next.Seq
		moves := next.Op == journal.OpRename || next.Op == journal.OpExchange
		switch {
		case moves && disk.Within(path, next.From):
			path = next.Path + strings.TrimPrefix(path, next.From)
		case next.Op == journal.OpExchange:
			path = next.From + strings.TrimPrefix(path, next.Path)
		case next.Path != path || next.Before == nil:
		case !unbroken(&next.Before.Stat):
			return source{}, broken
		case next.Content == journal.Kept:
			return source{version: next}, ""
		case next.Op == journal.OpAppend || next.Op == journal.OpSetAttrs:
			left = next.After
		default:
			return source{}, "its later version, which held these bytes too, is gone"
		}
	}
}

// nextChange returns the first change after seq to path or to a folder above it.
func (p *Plan) nextChange(path string, seq uint64) (next *journal.Change, err error) {
	for ; path != ""; path, _ = disk.Split(path) {
		changes, err := p.Journal.History(journal.HistoryQuery{Path: path, After: seq, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(changes) > 0 && (next == nil || changes[0].Seq < next.Seq) {
			next = &changes[0]
		}
	}
	return next, nil
}
