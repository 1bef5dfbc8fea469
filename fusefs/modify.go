//go:build linux

package fusefs

import (
	"cmp"
	"math"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/journal"
)

const (
	// noBytes is the offset of a change that touches attributes alone.
	noBytes = math.MaxInt64
	// smallFile is the size up to which an extra version costs too little to save.
	smallFile = 256 << 10
	// runPause is the quiet after which a process's writes count as a new piece of work.
	runPause = 2 * time.Second
	// No run outlasts this much quiet, so none relies on a version that has expired.
	longestRunPause = time.Hour
)

// A run is one process's unbroken changes to a file, which one record covers.
type run struct {
	ref  journal.Ref
	step journal.StepID
	by   *caller.Process
	// made means that it began with the file's creation.
	made bool
	// mapped means that it began with a store to a memory map.
	mapped bool
	// xattrs means that its record is marked as setting extended attributes.
	xattrs bool
	// next is the number that the next step was to have when it began.
	next journal.StepID
	// scattered means that it has written in place, as a database does, which is whole only between runs.
	scattered bool
	// floor is the offset below which the old bytes have not been kept.
	floor       int64
	began, last time.Time
	// breaks counts how often this process has broken its own run in this step.
	// Each time doubles the wait for the next, which bounds the versions.
	breaks uint
}

// An edit is a change in place, as it bears on the bytes that the file has now.
type edit struct {
	from    int64 // the first offset that it changes, or noBytes
	shrinks bool
	xattrs  bool
	mapped  bool
	grows   int64 // the most disk space that it takes
	act     func() error
}

// modify makes a change in place. plan sees the file locked and open.
func (r request) modify(id uint64, need access, plan func(fd int, stat *disk.Stat) edit) fuse.Status {
	n := r.nodes.get(id)
	if n == nil {
		return fuse.Status(unix.ESTALE)
	}
	if n.hidden != nil {
		return status(n.hidden.refusal())
	}
	unlock := r.lock(n)
	path, _ := r.nodes.pathOf(n)
	err := r.modifyLocked(n, path, need, plan)
	unlock()
	return r.finish(path, err)
}

func (r request) modifyLocked(n *node, path string, need access, plan func(fd int, stat *disk.Stat) edit) error {
	if err := r.moveOffVersion(n); err != nil {
		return err
	}
	d, err := r.open(n, need)
	if err != nil {
		return err
	}
	defer d.release()
	stat, err := disk.StatFD(d.fd)
	if err == nil && d.access&write == 0 {
		err = r.part(n, d.fd, &stat)
	}
	if err != nil {
		return err
	}
	e := plan(d.fd, &stat)
	if act := e.act; e.from != noBytes && stat.Perm()&unix.S_ISGID != 0 && r.isForeign(r.in, stat.GID) {
		e.act = func() error {
			defer r.server.InodeNotify(n.id, -1, 0) // attributes alone, so it waits for nothing
			return cmp.Or(r.dropForeignSetGID(d.fd, r.in), act())
		}
	}
	if e.grows > 0 {
		if err := r.Store.Spend(e.grows); err != nil {
			return err
		}
	}
	if stat.Links == 0 {
		return e.act() // no path will ever show what this replaces
	}
	if n.writing != nil {
		step, _, err := r.Callers.Step(r.who, path)
		if err != nil {
			return err
		}
		// A run that made the file has kept nothing, and what it brought in may be the only copy.
		replacesMovedIn := n.writing.made && e.from < stat.Size && backdated(&stat)
		if r.nodes.touchedBy(n, r.who, step, r.Store.NextStep()); !replacesMovedIn && n.writing.extend(r.who, step, r.Store.NextStep(), e, stat.Size) {
			err := e.act()
			if stat, statErr := disk.StatFD(d.fd); statErr == nil {
				r.Store.NoteOutcome(n.writing.ref, stat)
			}
			return err
		}
	}
	return r.startRun(n, d.fd, &stat, e)
}

// moveOffVersion moves a process that still writes to a deleted file onto a copy.
func (r request) moveOffVersion(n *node) error {
	if !n.quarantined {
		return nil
	}
	d, err := r.open(n, nameOnly)
	if err != nil {
		return err
	}
	defer d.release()
	if n.fileType != unix.S_IFREG {
		return unix.ENOENT
	}
	private, err := r.Store.Detach(d.fd)
	if err != nil {
		return &journal.KeepError{Err: err}
	}
	r.nodes.install(n, private, read|write).release()
	n.quarantined = false
	return nil
}

// extend reports whether the run covers one more edit, and takes it in if so.
func (w *run) extend(who *caller.Process, step, next journal.StepID, e edit, size int64) bool {
	now := time.Now()
	if step != w.step || now.Sub(w.last) > longestRunPause {
		return false
	}
	appends := e.from >= size && e.from != noBytes
	switch {
	case next != w.next && !w.scattered && (appends || e.shrinks && size <= smallFile):
		return false // the start of a step is a point to go back to, where a version for it costs little
	case e.mapped && !w.mapped:
		return false // whose store it is, is a guess; the run's content must not depend on that
	case who.Identity != w.by.Identity:
		// An append destroys nothing, so it needs no version of its own.
		if !appends || w.floor == noBytes {
			return false
		}
		w.by, w.floor, w.mapped = who, size, false
	case e.from < w.floor, e.xattrs && w.floor == noBytes && !w.xattrs:
		return false
	case e.from < size && now.Sub(w.began) >= runPause<<w.breaks && (e.shrinks || size <= smallFile && now.Sub(w.last) >= runPause):
		return false // it is about to replace what it wrote a while ago
	}
	w.last, w.scattered = now, w.scattered || e.from < size && !e.shrinks
	return true
}

func (r request) startRun(n *node, fd int, stat *disk.Stat, e edit) error {
	s, err := r.siteOf(n)
	if err != nil {
		return err
	}
	t, err := r.treat(s, stat, n)
	if err != nil {
		return err
	}
	// Through another link, the file may lie outside the tree as well.
	if t.unkept && (stat.Links == 1 || stat.IsDir()) {
		return r.outright(t, e.from < stat.Size, s.Tree, e.act)
	}
	t.Scratch = t.Scratch && !t.unkept
	previous, now := n.writing, time.Now()
	next := &run{step: t.Step, next: r.Store.NextStep(), by: r.who, began: now, last: now, xattrs: e.xattrs, mapped: e.mapped}
	next.scattered = e.from < stat.Size && !e.shrinks
	file := journal.File{FD: fd, Path: s.Path, Nameless: s.dir == nil && n != r.nodes.root, SetsXattrs: e.xattrs}
	op := journal.OpOverwrite
	switch {
	case e.from == noBytes:
		op, next.floor = journal.OpSetAttrs, noBytes
	case e.from >= stat.Size && stat.Size > 0:
		op, next.floor = journal.OpAppend, stat.Size
		// Writers that take turns at a log must not copy it at each turn.
		// Through another link, the next change could not be found by this path, so there only an append is a turn.
		takesTurns := previous != nil && now.Sub(previous.last) < runPause &&
			(stat.Links == 1 || previous.floor > 0 && previous.floor != noBytes)
		file.CopyAnyway = (stat.Size <= smallFile || stat.Links > 1) && !takesTurns
	}
	if previous != nil && previous.step == t.Step && previous.by.Identity == r.who.Identity && previous.floor == 0 {
		next.breaks = min(previous.breaks+1, 20)
	}
	n.writing = nil
	if next.ref, err = t.Modify(op, file, e.act); next.ref != (journal.Ref{}) && !n.isDir() {
		n.writing = next
	}
	return err
}

// siteOf places a file by one of its names, and refuses it if any is protected.
// If it has none that we know, the site has no folder.
func (r request) siteOf(n *node) (found site, err error) {
	if n.hidden != nil {
		return found, n.hidden.refusal()
	}
	for _, e := range r.nodes.namesOf(n) {
		s, err := r.locate(e.dir, -1, e.name)
		if disk.Absent(err) {
			continue
		}
		if err != nil {
			return s, err
		}
		if found.dir == nil || found.Tree != "" {
			found = s
		}
	}
	if found.dir == nil {
		found.Path, _ = r.nodes.pathOf(n)
	}
	return found, nil
}
