package policy_test

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// defaults is the policy with no configuration, on the fixture's disk.
func (f *fixture) defaults() *policy.Policy {
	var volume unix.Statfs_t
	must(f.t, unix.Statfs(f.root, &volume))
	p := policy.Default()
	p.Retention.MaxBytes = policy.DefaultQuota(int64(volume.Blocks) * disk.BlockSize(&volume))
	return p
}

func TestDefaultQuotaFollowsTheDisk(t *testing.T) {
	for size, want := range map[int64]int64{400 << 20: 40 << 20, 401 << 20: 40 << 20, 64 << 30: 6 << 30, 4 << 40: 20 << 30} {
		equal(t, fmt.Sprint("the quota on ", size), policy.DefaultQuota(size), want)
	}
}

func TestWorkspaceQuotaOfFiveGiBNeedsNoTrustOnAnyDisk(t *testing.T) {
	f := newFixture(t)
	f.write(files{policy.FileName: "retention.max_size = '5GiB'"})
	equal(t, "5 GiB", f.load().Retention.MaxBytes, int64(5<<30))
	f.write(files{policy.FileName: "retention.max_size = '1B'"})
	equal(t, "a tiny one", f.load().Retention, f.defaults().Retention)
	f.write(files{userFile: "retention.max_size = '9GiB'", policy.FileName: "retention.max_size = '5GiB'"})
	equal(t, "less than the user's own", f.load().Retention.MaxBytes, int64(9<<30))
}
