//go:build linux

package e2e

import "testing"

// The disk has room for the file as it ends up, but not for a copy of its first half as well.
func TestFinishedStateLeavesItsFileRoomToGrow(t *testing.T) {
	t.Parallel()
	asRoot(t, []string{"ext4"}, func(t *testing.T, fsType string) {
		r := newRig(t)
		onLoopDisk(r, fsType, 64<<20)
		r.guardfs("run", "--", "python3", "-Sc", `
import os
with open("f", "wb") as file:
    file.write(os.urandom(16 << 20))
    os.fsync(file)
    os.pwrite(file.fileno(), b"header", 0)
    file.write(os.urandom(16 << 20))`)
		if got := r.sh("head -c 6 f; stat -c ' %s' f"); got != "header 33554432\n" {
			t.Errorf("the file's start and size are %q", got)
		}
	})
}
