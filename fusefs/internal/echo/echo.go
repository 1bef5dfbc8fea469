//go:build linux

// Package echo tells those who watch the mount of the changes that are made beneath it, as by the shell
// that started `guardfs run`.
//
// The kernel raises an event only for a call that goes through the mount. So a helper sets each changed
// file's modification time there, and the daemon answers that call without doing anything. The helper is a
// process of its own: a daemon that is killed while it waits for its own answer can never end.
package echo

import (
	"bytes"
	"encoding/binary"
	"io"
	"log"
	"os/exec"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/internal/proc"
)

const (
	// gathering lets the events of one save come together.
	gathering = 20 * time.Millisecond
	// rescan is how long it is believed that anybody watches, or that nobody does.
	rescan = time.Second
	// mostPaths is as many events as inotify queues.
	mostPaths = 16384
)

// An Echo repeats the changes beneath one mount.
type Echo struct {
	// Mount returns where the mount is now and its device, and Watched whether anything watches it.
	Mount   func() (path string, device uint64)
	Watched func() bool
	// HelperArgs make this program call [Touch].
	HelperArgs []string

	helper atomic.Int64 // its pid

	mu      sync.Mutex
	pending map[string]bool // nil unless a batch is being gathered

	// repeating is held for a batch, and guards the rest.
	repeating sync.Mutex
	watched   bool
	scanned   time.Time
}

// Changed notes a path, from the workspace root.
func (e *Echo) Changed(path string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pending == nil {
		e.pending = map[string]bool{}
		time.AfterFunc(gathering, e.repeat)
	}
	if len(e.pending) < mostPaths {
		e.pending[path] = true
	}
}

func (e *Echo) repeat() {
	e.repeating.Lock()
	defer e.repeating.Unlock()
	if !e.watched {
		time.Sleep(rescan - time.Since(e.scanned)) // a watch that has begun since must not miss this batch
	}
	if time.Since(e.scanned) >= rescan {
		e.watched, e.scanned = e.Watched(), time.Now()
	}
	e.mu.Lock()
	changed := e.pending
	e.pending = nil
	e.mu.Unlock()
	if root, device := e.Mount(); e.watched && root != "" {
		list := binary.NativeEndian.AppendUint64(nil, device)
		for name := range changed {
			list = append(append(list, path.Join(root, name)...), 0)
		}
		if err := e.runHelper(list); err != nil {
			log.Printf("telling watchers of changes beneath the mount: %v", err)
		}
	}
}

func (e *Echo) runHelper(list []byte) error {
	helper := exec.Command("/proc/self/exe")
	helper.Args, helper.Dir = append([]string{"guardfs"}, e.HelperArgs...), "/"
	input, err := helper.StdinPipe()
	if err == nil {
		err = helper.Start()
	}
	if err != nil {
		return err
	}
	e.helper.Store(int64(helper.Process.Pid)) // before it has anything to do
	defer e.helper.Store(0)
	_, _ = input.Write(list) // if it has died, Wait says so
	input.Close()
	return helper.Wait()
}

// Touch is all that the helper does. It reads the mount's device, and then paths that each end in a zero byte.
func Touch(input io.Reader) error {
	var device uint64
	if err := binary.Read(input, binary.NativeEndian, &device); err != nil {
		return err
	}
	list, err := io.ReadAll(input)
	for name := range bytes.SplitSeq(list, []byte{0}) {
		touch(string(name), device)
	}
	return err
}

// touch passes over what is gone, and whatever a path reaches outside the mount, where the time would really change.
func touch(name string, device uint64) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) == nil && stat.Dev == device {
		// With the modification time alone, the event is IN_MODIFY.
		_ = unix.UtimesNanoAt(fd, "", []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_NOW}}, unix.AT_EMPTY_PATH)
	}
}

// Wrap returns a file system that passes over the helper's calls.
func (e *Echo) Wrap(fs fuse.RawFileSystem) fuse.RawFileSystem { return wrapped{fs, e} }

type wrapped struct {
	fuse.RawFileSystem
	echo *Echo
}

func (w wrapped) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if helper := w.echo.helper.Load(); helper != 0 && int64(proc.ProcessOf(int(in.Pid))) == helper {
		return w.GetAttr(cancel, &fuse.GetAttrIn{InHeader: in.InHeader}, out)
	}
	return w.RawFileSystem.SetAttr(cancel, in, out)
}
