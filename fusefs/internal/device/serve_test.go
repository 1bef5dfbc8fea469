//go:build linux

package device

import (
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A meeting answers no statfs until all that it expects have come.
type meeting struct {
	fuse.RawFileSystem
	arrive chan chan struct{}
}

func (m meeting) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	leave := make(chan struct{})
	m.arrive <- leave
	<-leave
	out.Files = 42
	return fuse.OK
}

func TestRequestsThatWaitForEachOther(t *testing.T) {
	fs, dir := meeting{fuse.NewDefaultRawFileSystem(), make(chan chan struct{})}, t.TempDir()
	d, err := Mount(fs, dir, &fuse.MountOptions{MaxWrite: 128 << 10, DirectMountStrict: os.Geteuid() == 0})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		d.Serve()
		close(ended)
	}()
	defer func() {
		if output, err := exec.Command("fusermount3", "-uz", dir).CombinedOutput(); err != nil {
			t.Errorf("unmounting: %v: %s", err, output)
		}
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Error("Serve outlived the mount")
		}
	}()

	// The pauses find the crew at work, about to sleep, and asleep.
	for round := range 40 {
		time.Sleep(time.Duration(round%8) * patience / 2)
		var callers sync.WaitGroup
		expected := 1 + round%6
		for range expected {
			callers.Go(func() {
				var stat unix.Statfs_t
				err := unix.Statfs(dir, &stat)
				if err != nil || stat.Files != 42 {
					t.Errorf("statfs: %d files, %v", stat.Files, err)
				}
			})
		}
		var waiting []chan struct{}
		for len(waiting) < expected {
			select {
			case leave := <-fs.arrive:
				waiting = append(waiting, leave)
			case <-time.After(time.Minute):
				t.Fatalf("round %d: only %d of %d requests were read", round, len(waiting), expected)
			}
		}
		for _, leave := range waiting {
			close(leave)
		}
		callers.Wait()
	}
}
