package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"guardfs/internal/disk"
	"guardfs/journal/layout/layouttest"
	"guardfs/policy"
)

const (
	day      = 24 * time.Hour
	fileSize = 64 << 10
)

func TestMain(m *testing.M) { layouttest.Main(m) }

type fixture struct {
	*testing.T
	*Store
	dir string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir()}
	f.openStore()
	t.Cleanup(func() { f.check(f.Close()) })
	return f
}

func (f *fixture) openStore() {
	root, err := os.Open(f.dir)
	f.check(err)
	defer root.Close()
	f.Store, err = Open(int(root.Fd()), Options{Create: true})
	f.check(err)
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// deletedAgo adds a step that deleted one file, that long ago.
func (f *fixture) deletedAgo(ages ...time.Duration) {
	for _, age := range ages {
		id, err := f.StartStep(KindCommand, "", "rm")
		f.check(err)
		name := fmt.Sprint("f", id)
		f.check(os.WriteFile(filepath.Join(f.dir, name), make([]byte, fileSize), 0o644))
		f.check(Editor{Recorder{Store: f.Store, Step: id}}.Remove(disk.Place{Dir: f.Root(), Name: name, Path: name}, false))
		then := disk.TimeOf(time.Now().Add(-age))
		f.check(f.update(id, func(step *Step) { step.Start, step.End = then, then }))
	}
}

// fates returns each step's expiry code, oldest first, having checked it against the quarantine.
func (f *fixture) fates() string {
	var fates []string
	for step, err := range AllSteps(f.Store) {
		f.check(err)
		fate := "kept"
		if step.State == StatePurged {
			fate = string(step.Expiry.Code)
		}
		changes, err := f.Changes(step.ID, ^uint64(0), 10)
		f.check(err)
		if kept := fate == "kept"; f.versions.Has(uint64(step.ID)) != kept || (len(changes) == 1) != kept {
			f.Fatalf("step %d is %s, but its versions or its %d records disagree", step.ID, fate, len(changes))
		}
		fates = append([]string{fate}, fates...)
	}
	return strings.Join(fates, " ")
}

func TestExpiry(t *testing.T) {
	defaults := policy.Default().Retention
	tight := policy.Retention{Days: 30, MaxBytes: 2*fileSize + 8192}
	for _, c := range []struct {
		name      string
		retention policy.Retention
		ages      []time.Duration
		pinAfter  int // how many steps come before a checkpoint; -1 for none
		want      string
		overQuota bool
	}{
		{"by age", defaults, []time.Duration{40 * day, 31 * day, 29 * day, 0}, -1, "EXPIRED_AGE EXPIRED_AGE kept kept", false},
		{"by quota, oldest first", tight, []time.Duration{31 * day, 5 * day, 4 * day, 3 * day, 2 * day}, -1, "EXPIRED_AGE EXPIRED_QUOTA EXPIRED_QUOTA kept kept", false},
		{"nothing in its first day", tight, []time.Duration{25 * time.Hour, 23 * time.Hour, time.Hour, 0}, -1, "EXPIRED_QUOTA kept kept kept", true},
		{"a checkpoint pins what follows", tight, []time.Duration{50 * day, 45 * day, 40 * day, 35 * day}, 1, "EXPIRED_AGE kept kept kept", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			for i, age := range c.ages {
				if i == c.pinAfter {
					_, err := f.SetCheckpoint("pin")
					f.check(err)
				}
				f.deletedAgo(age)
			}
			request := ExpireBy(c.retention)
			request.DryRun = true
			foretold, err := f.Expire(f.Context(), request)
			f.check(err)
			if fates := f.fates(); strings.Contains(fates, "EXPIRED") {
				t.Fatalf("after a dry run: %s", fates)
			}
			request.DryRun = false
			done, err := f.Expire(f.Context(), request)
			f.check(err)
			if fates := f.fates(); fates != c.want {
				t.Errorf("got %s, want %s", fates, c.want)
			}
			usage, err := f.Usage()
			f.check(err)
			if done.Steps != foretold.Steps || done.Held != usage.Bytes || (done.Held > c.retention.MaxBytes) != c.overQuota || (done.PinnedBy != "") != (c.pinAfter >= 0) {
				t.Errorf("foretold %+v, did %+v, and holds %+v", foretold, done, usage)
			}
		})
	}
}

func TestExpiredStepIsForgottenInTheEnd(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(200*day, 40*day)
	request := ExpireBy(policy.Default().Retention)
	_, err := f.Expire(f.Context(), request)
	f.check(err)
	f.check(f.update(1, func(step *Step) { step.Expiry.Time = disk.TimeOf(time.Now().Add(-tombstoneLife - day)) }))
	_, err = f.Expire(f.Context(), request)
	f.check(err)
	f.deletedAgo(0)
	if newest, _ := f.Steps(Newest, 1); f.fates() != "EXPIRED_AGE kept" || newest[0].ID != 3 {
		t.Fatalf("got %s, up to step %d", f.fates(), newest[0].ID)
	}
}

func TestNewStepPassesOverNumbersInTheQuarantine(t *testing.T) {
	f := newFixture(t)
	f.check(os.Mkdir(filepath.Join(f.Dir().Path(), "quarantine/1"), 0o700))
	if id, err := f.StartStep(KindCommand, "", ""); id != 2 || err != nil {
		t.Fatalf("got step %d, %v", id, err)
	}
}

func TestStoreAdmitsOneProcess(t *testing.T) {
	f := newFixture(t)
	if _, err := Open(f.Root(), Options{}); err != ErrBusy { //nolint:errorlint // callers may compare it
		t.Fatalf("a second Open gave %v", err)
	}
	if stat, err := disk.StatAt(f.Root(), policy.StoreName); err != nil || stat.Mode != unix.S_IFDIR|0o700 {
		t.Fatalf("the store has mode %o, %v", stat.Mode, err)
	}
}
