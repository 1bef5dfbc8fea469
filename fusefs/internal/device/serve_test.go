//go:build linux

package device

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A meeting answers no statfs until the test lets it go.
type meeting struct {
	fuse.RawFileSystem
	arrive chan visit
}

type visit struct {
	leave       chan struct{}
	interrupted <-chan struct{}
}

func (m meeting) StatFs(cancel <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	v := visit{make(chan struct{}), cancel}
	m.arrive <- v
	<-v.leave
	out.Files = 42
	return fuse.OK
}

// A venue is a mounted meeting.
type venue struct {
	*Device
	dir    string
	arrive chan visit
	ended  chan struct{} // closed when Serve has returned
}

func newVenue(t *testing.T) venue {
	v := venue{dir: t.TempDir(), arrive: make(chan visit), ended: make(chan struct{})}
	var err error
	v.Device, err = Mount(meeting{fuse.NewDefaultRawFileSystem(), v.arrive}, v.dir, &fuse.MountOptions{MaxWrite: 128 << 10, DirectMountStrict: os.Geteuid() == 0})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		v.Serve()
		close(v.ended)
	}()
	t.Cleanup(func() {
		if output, err := exec.Command("fusermount3", "-uz", v.dir).CombinedOutput(); err != nil {
			t.Errorf("unmounting: %v: %s", err, output)
		}
		await(t, v.ended, "Serve outlived the mount")
	})
	return v
}

const timeLimit = 20 * time.Second

func await[T any](t *testing.T, channel <-chan T, otherwise string) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(timeLimit):
		t.Fatal(otherwise)
	}
	return value
}

func TestRequestsThatWaitForEachOther(t *testing.T) {
	v := newVenue(t)
	// The pauses find the crew at work, about to sleep, and asleep.
	for round := range 40 {
		time.Sleep(time.Duration(round%8) * patience / 2)
		var callers sync.WaitGroup
		expected := 1 + round%6
		for range expected {
			callers.Go(func() {
				var stat unix.Statfs_t
				err := unix.Statfs(v.dir, &stat)
				if err != nil || stat.Files != 42 {
					t.Errorf("statfs: %d files, %v", stat.Files, err)
				}
			})
		}
		var waiting []visit
		for range expected {
			waiting = append(waiting, await(t, v.arrive, "a request was not read while others waited"))
		}
		for _, request := range waiting {
			close(request.leave)
		}
		callers.Wait()
	}

	// With nothing to do, one worker sleeps in the kernel, and nothing polls.
	c := &v.crew
	for began := time.Now(); !c.asleep.Load() || c.overseen.Load() || c.workers.Load() != 1; time.Sleep(patience) {
		if time.Since(began) > timeLimit {
			t.Fatalf("idle, but asleep is %v and overseen %v, with %d workers", c.asleep.Load(), c.overseen.Load(), c.workers.Load())
		}
	}
}

func TestSignalReachesARequestThatWaits(t *testing.T) {
	v := newVenue(t)
	caller := exec.Command("stat", "-f", v.dir)
	if err := caller.Start(); err != nil {
		t.Fatal(err)
	}
	defer caller.Wait() //nolint:errcheck // it is killed
	request := await(t, v.arrive, "the request was not read")
	defer close(request.leave)
	if err := caller.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	await(t, request.interrupted, "the request was not interrupted")
}

func TestServeEndsWhileARequestWaits(t *testing.T) {
	if os.Geteuid() != 0 { // only root can force an unmount, be that root of a user namespace
		if err := exec.Command("unshare", "-Urm", "true").Run(); err != nil && os.Getenv("CI") == "" {
			t.Skipf("no user namespace to be root in: %v", err)
		}
		output, err := exec.Command("unshare", "-Urm", os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+t.Name()+"$").CombinedOutput()
		if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
			t.Errorf("in a user namespace: %v\n%s", err, output)
		}
		return
	}
	for range 5 { // it matters whether the overseer is still awake
		v := newVenue(t)
		failed := make(chan error)
		go func() { failed <- unix.Statfs(v.dir, new(unix.Statfs_t)) }()
		defer close(await(t, v.arrive, "the request was not read").leave)
		held, err := unix.Open(v.dir, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		// The mount is in use, so this only cuts it off.
		if err := errors.Join(unix.Unmount(v.dir, unix.MNT_FORCE), unix.Close(held)); !errors.Is(err, unix.EBUSY) {
			t.Fatalf("forcing the unmount: %v", err)
		}
		if await(t, failed, "the caller still waits") == nil {
			t.Error("the request succeeded")
		}
		await(t, v.ended, "Serve waits for the request")
	}
}
