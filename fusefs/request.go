//go:build linux

package fusefs

import (
	"errors"
	"log"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/caller"
	"guardfs/internal/disk"
	"guardfs/journal"
	"guardfs/policy"
)

// A request is a change that one process asks for.
type request struct {
	*FS
	in    *fuse.InHeader
	who   *caller.Process
	began time.Time
	// isPlaceholder, if it is set, says whether the change at a site is only a sandbox's housekeeping.
	isPlaceholder func(disk.Place) bool
}

// begin identifies the caller, which must happen before any lock is taken.
func (fs *FS) begin(in *fuse.InHeader) request {
	return request{FS: fs, in: in, who: fs.Callers.Identify(in.Pid), began: time.Now()}
}

// A site is a name that is about to change, with what the policy says of it.
type site struct {
	disk.Place
	policy.Zone
	dir         *node
	levels      []level
	placeholder bool
}

func (s site) edge() edge { return edge{s.dir, s.Name} }

// locate places a name in an open folder, and refuses it if it is protected.
func (r request) locate(dir *node, fd int, name string) (site, error) {
	if dir.hidden != nil {
		return site{}, dir.hidden.refusal()
	}
	levels, ok := r.nodes.descent(dir)
	if !ok {
		return site{}, unix.ENOENT
	}
	s := site{Place: disk.Place{Dir: fd, Name: name, Path: disk.Join(levels[len(levels)-1].path, name)}, dir: dir, levels: levels}
	if s.placeholder = r.isPlaceholder != nil && !disk.Within(s.Path, policy.StoreName) && r.isPlaceholder(s.Place); s.placeholder {
		return s, nil
	}
	if err := r.permit(s.Path); err != nil {
		return s, err
	}
	zone, err := r.zoneOf(r.who, levels)
	s.Zone = zone.Of(r.who.Session.Policy, s.Path)
	return s, err
}

func (r request) permit(path string) error {
	if !r.Callers.Protects(r.who, path) {
		return nil
	}
	r.refuse(path, policy.BlockProtectedPath)
	return unix.EPERM
}

// refuse puts a refusal on record. It stands even if that fails.
func (r request) refuse(path string, code policy.Code) {
	if recorder, _, err := r.recorder(path); err == nil {
		_ = r.note(recorder, journal.OpRefuse, path, code)
	}
}

func (r request) note(recorder journal.Recorder, op journal.Op, path string, code policy.Code) error {
	return r.Callers.Once(r.who, recorder.Step, caller.Note{Op: op, Path: path}, func() error { return recorder.Note(op, path, code) })
}

// recorder returns the recorder of the caller's step, and whether that is a recovery.
func (r request) recorder(path string) (journal.Recorder, bool, error) {
	step, recovering, err := r.Callers.Step(r.who, path)
	return journal.Recorder{Store: r.Store, Step: step}, recovering, err
}

// A treatment is how one change is made: journaled, or outright in a tree that the person has listed.
type treatment struct {
	journal.Recorder
	recovering bool
	unkept     bool
}

// treat decides on a change to a site. existing is the file there, or nil. A
// recovery destroys nothing, wherever it works.
func (r request) treat(s site, existing *disk.Stat, n *node) (t treatment, err error) {
	if s.placeholder {
		t.Store = r.Store
		t.Step, err = r.Callers.Housekeeping()
		return t, err
	}
	if t.Recorder, t.recovering, err = r.recorder(s.Path); err != nil {
		return t, err
	}
	t.Scratch = r.nodes.touchedBy(n, r.who, t.Step, r.Store.NextStep()) && !t.recovering && !backdated(existing)
	if t.Cache = s.Tree; s.Tree != "" && !t.recovering {
		t.Work = policy.WorkOf(r.who.Names, s.Tree, s.Path)
		t.unkept = s.Listed && !r.Store.Pinned(s.Path)
	}
	return t, nil
}

// lists reports whether a site is in a listed tree, or will be once git ignores that.
func (r request) lists(s site) bool { return r.who.Session.Policy.Lists(s.Path) }

// outright makes a change to a listed tree, which has one record for them all.
func (r request) outright(t treatment, destroys bool, tree string, act func() error) error {
	op := journal.OpRebuild
	if destroys && !t.Scratch {
		op = journal.OpDiscard
	}
	if err := r.note(t.Recorder, op, tree, policy.AllowRegenerable); err != nil {
		return err
	}
	return act()
}

// finish turns the result of a change into the kernel's, and reports a failure to keep.
func (r request) finish(path string, err error) fuse.Status {
	if !r.began.IsZero() && time.Since(r.began) > 100*time.Millisecond {
		r.Callers.Waited(r.who)
	}
	if unkept := (*journal.KeepError)(nil); errors.As(err, &unkept) {
		log.Printf("refused a change to %q: %v", path, err)
		r.refuse(path, policy.CompensationFailed)
	}
	return status(err)
}

// atName runs a change to one name, with its folder locked.
func (r request) atName(dirID uint64, name string, change func(site) error) fuse.Status {
	var s site
	err := r.inFolder(dirID, nameOnly, func(dir *node, fd int) (err error) {
		if s, err = r.locate(dir, fd, name); err != nil {
			return err
		}
		return change(s)
	})
	return r.finish(s.Path, err)
}
