//go:build linux

package e2e

import (
	"testing"

	"guardfs/internal/mounts"
)

// A hook that waits for the store must see a mount that comes or goes meanwhile.
func TestRememberedMountsFollowTheKernel(t *testing.T) {
	r := newRig(t)
	defer mounts.Remember()()
	expect := func(when, want string) {
		t.Helper()
		for range 2 { // the kernel reports each change once
			if got := mounts.Above(r.path("src")); got != want {
				t.Fatalf("%s, the mount is %q, want %q", when, got, want)
			}
		}
	}
	expect("at first", "")
	r.mount()
	expect("once mounted", r.dir)
	r.guardfs("unmount")
	expect("once unmounted", "")
}
