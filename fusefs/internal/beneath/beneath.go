//go:build linux

// Package beneath reports changes that other processes make to the real
// folder, under the mount, so that the kernel's long caches never go stale.
//
// It uses fanotify, not inotify, because fanotify says which events are the
// daemon's own, even to an ordinary user.
package beneath

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
)

// A Folder identifies a watched folder in events.
type Folder string

// An Event is a change to one name, or with the name "." to the folder itself.
type Event struct {
	Folder Folder
	Name   string
	// Relinked means that the name came, went or now leads to another file.
	Relinked bool
	// Overflow means that events were dropped: anything may have changed.
	Overflow bool
}

const (
	nameEvents = unix.FAN_CREATE | unix.FAN_DELETE | unix.FAN_MOVED_FROM | unix.FAN_MOVED_TO
	// A store to a memory map raises nothing until the file is closed.
	fileEvents = unix.FAN_MODIFY | unix.FAN_ATTRIB | unix.FAN_CLOSE_WRITE
)

// A Watcher watches folders. A nil Watcher watches none.
type Watcher struct {
	// Go's poller does not get this: it would wake a thread for each of the daemon's own operations.
	fd int
}

// New returns nil if the kernel does not offer fanotify to this user.
func New() *Watcher {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_DFID_NAME|unix.FAN_CLOEXEC, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	return &Watcher{fd: fd}
}

// Watch starts to watch the folder behind fd. It returns "" if it cannot: the
// user's limit is reached, or the file system has no support.
func (w *Watcher) Watch(fd int) Folder {
	if w == nil {
		return ""
	}
	const mask = nameEvents | fileEvents | unix.FAN_EVENT_ON_CHILD | unix.FAN_ONDIR
	if unix.FanotifyMark(w.fd, unix.FAN_MARK_ADD|unix.FAN_MARK_ONLYDIR, mask, unix.AT_FDCWD, disk.FDPath(fd)) != nil {
		return ""
	}
	const identifyOnly = 0x200 // AT_HANDLE_FID: what fanotify itself asks for
	handle, _, err := unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH|identifyOnly)
	if err != nil {
		if handle, _, err = unix.NameToHandleAt(fd, "", unix.AT_EMPTY_PATH); err != nil {
			return ""
		}
	}
	return Folder(handle.Bytes())
}

// Run reports events for as long as the process lives.
func (w *Watcher) Run(report func(Event)) {
	if w == nil {
		return
	}
	buffer, self := make([]byte, 256<<10), uint32(os.Getpid())
	for {
		size, err := unix.Read(w.fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return
		}
		foreign := false
		for events := buffer[:size]; len(events) >= unix.FAN_EVENT_METADATA_LEN; {
			record := events[:binary.NativeEndian.Uint32(events)]
			events = events[len(record):]
			mask, pid := binary.NativeEndian.Uint64(record[8:]), binary.NativeEndian.Uint32(record[20:])
			if mask&unix.FAN_Q_OVERFLOW != 0 {
				report(Event{Overflow: true})
			} else if pid != self {
				foreign = true
				report(parse(record[unix.FAN_EVENT_METADATA_LEN:], mask))
			}
		}
		if !foreign && size < len(buffer)/2 {
			time.Sleep(time.Millisecond) // so that each of our own operations does not cost a wake-up
		}
	}
}

// parse reads a fanotify_event_info_fid: a header, a file system id, a handle and a name.
func parse(info []byte, mask uint64) Event {
	const sizeAt, handleAt = 12, 20
	event := Event{Name: ".", Relinked: mask&nameEvents != 0}
	if len(info) < handleAt {
		return event
	}
	end := handleAt + int(binary.NativeEndian.Uint32(info[sizeAt:]))
	event.Folder = Folder(info[handleAt:end])
	if name, _, _ := bytes.Cut(info[end:], []byte{0}); len(name) > 0 {
		event.Name = string(name)
	}
	return event
}
