package service

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"guardfs/fusefs/control"
	"guardfs/fusefs/device"
	"guardfs/journal"
	"guardfs/journal/rulings"
)

// A controlOnly is an empty file system that carries calls.
type controlOnly struct {
	fuse.RawFileSystem
	server *control.Server
}

func (controlOnly) OpenDir(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.OK }

func (fs controlOnly) Ioctl(_ <-chan struct{}, _ *fuse.IoctlIn, input []byte, _ *fuse.IoctlOut, output []byte) fuse.Status {
	return fuse.ToStatus(fs.server.Ioctl(control.Call{}, input, output))
}

// clientOf connects to a daemon that answers only what the server does.
func clientOf(t *testing.T, server *control.Server) *Client {
	dir := t.TempDir()
	mount, err := device.Mount(controlOnly{fuse.NewDefaultRawFileSystem(), server}, dir, &fuse.MountOptions{MaxWrite: 128 << 10, DirectMountStrict: os.Geteuid() == 0})
	if err != nil {
		t.Fatal(err)
	}
	go mount.Serve()
	t.Cleanup(func() {
		if output, err := exec.Command("fusermount3", "-uz", dir).CombinedOutput(); err != nil {
			t.Errorf("unmounting: %v: %s", err, output)
		}
	})
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	client := &Client{conn: control.Conn{FD: fd}}
	t.Cleanup(func() { client.Close() })
	return client
}

// A mount keeps its daemon through an upgrade, and the hooks of an agent at work there must go on.
func TestAdmitToADaemonThatLacksTheCall(t *testing.T) {
	server := &control.Server{}
	recorded, announced := make(chan rulings.Ruling, 2), make(chan announcement, 2)
	callRecord.Serve(server, func(_ control.Call, ruling rulings.Ruling) (uint64, error) {
		recorded <- ruling
		return 7, nil
	})
	callAnnounce.Serve(server, func(_ control.Call, a announcement) (none, error) {
		announced <- a
		return none{}, nil
	})

	id, err := clientOf(t, server).Admit(rulings.Ruling{Call: rulings.Call{Command: "Edit a"}, Step: 3}, []string{"a"})
	if id != 7 || err != nil || len(recorded) != 1 || len(announced) != 1 {
		t.Fatalf("got ruling %d and %v, after %d records and %d announcements", id, err, len(recorded), len(announced))
	}
	if a := <-announced; a.Call.Command != "Edit a" || a.Call.Ruling != 7 || a.Step != 3 || !slices.Equal(a.Paths, []string{"a"}) {
		t.Errorf("announced %+v", a)
	}
}

func TestSearchOfADaemonThatCannotSearchFails(t *testing.T) {
	server := &control.Server{}
	callHistory.Serve(server, func(control.Call, journal.HistoryQuery) ([]journal.Change, error) {
		return []journal.Change{{Path: "any"}}, nil
	})
	client := clientOf(t, server)
	for query, want := range map[journal.HistoryQuery]error{{Path: "any"}: nil, {Pattern: "*.sql"}: control.ErrOutdated, {Deleted: true}: control.ErrOutdated} {
		if _, err := client.History(query); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", query, err, want)
		}
	}
}
