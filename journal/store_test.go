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
	"guardfs/journal/retention"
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
	f.useDaily(400)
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

// useDaily has the workspace used on each of the last so many days.
func (f *fixture) useDaily(days int) {
	for ago := range days {
		f.calendar = f.calendar.Use(time.Now().AddDate(0, 0, ago-days))
	}
	f.today()
}

// useIn moves the clock of retention that many days from now, and uses the workspace then.
func (f *fixture) useIn(days ...int) {
	for _, ahead := range days {
		f.now = func() time.Time { return time.Now().AddDate(0, 0, ahead) }
		f.today()
	}
}

// keepFor is a request with room to spare.
func keepFor(days int) ExpireRequest {
	return ExpireRequest{Retention: policy.Retention{Days: days, MaxBytes: 1 << 30}}
}

func (f *fixture) expireBy(request ExpireRequest) Reclaimed {
	f.Helper()
	done, err := f.Expire(f.Context(), request)
	f.check(err)
	return done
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
		f.check(os.WriteFile(filepath.Join(f.dir, name), noise(fileSize), 0o644))
		f.check(Editor{Recorder{Store: f.Store, Step: id}}.Remove(disk.Place{Dir: f.Root(), Name: name, Path: name}, false))
		then := disk.TimeOf(time.Now().Add(-age))
		f.check(f.update(id, func(step *Step) { step.Start, step.End, step.Day = then, then, step.Day-retention.Day(age/day) }))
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
