package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/kv"
	"guardfs/journal/internal/schema"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// keptPaths returns the paths that have a version, newest first, having checked the records against the versions.
func (f *fixture) keptPaths() string {
	f.Helper()
	if report, err := f.Check(f.Context(), false); err != nil || len(report.Findings) > 0 {
		f.Fatalf("the check gives %+v, %v", report, err)
	}
	var paths []string
	for change, err := range AllHistory(f, HistoryQuery{Below: true}) {
		if f.check(err); change.Content == Kept {
			paths = append(paths, change.Path)
		}
	}
	return strings.Join(paths, " ")
}

func (f *fixture) hear() string {
	lines, err := f.Notices(NoticesRequest{Heard: true})
	f.check(err)
	return strings.Join(lines, "\n")
}

func TestStepsExpireByAgeAsADryRunForetells(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(40*day, 31*day, 30*day, 0)
	request := keepFor(30)
	request.DryRun = true
	foretold := f.expireBy(request)
	if fates := f.fates(); strings.Contains(fates, "EXPIRED") {
		t.Fatalf("after a dry run: %s", fates)
	}
	done := f.expireBy(keepFor(30))
	if fates := f.fates(); fates != "EXPIRED_AGE EXPIRED_AGE kept kept" || done.Steps != 2 || foretold.Steps != 2 || done.Held != foretold.Held {
		t.Errorf("got %s, having foretold %+v and done %+v", fates, foretold, done)
	}
	if heard := f.hear(); heard != "" {
		t.Errorf("nothing went early, and the person hears: %s", heard)
	}
}

func TestWrongClockExpiresNothingAndStopsNothing(t *testing.T) {
	for _, days := range []int{30, -30, 3650} {
		f := newFixture(t)
		f.deletedAgo(2 * day)
		for range 2 {
			_, err := f.Record(rulings.Ruling{})
			f.check(err)
		}
		f.useIn(days)
		f.deletedAgo(0)
		f.check(f.update(2, func(step *Step) { step.Start, step.End = disk.TimeOf(f.now()), disk.TimeOf(f.now()) }))
		f.expireBy(keepFor(2))
		f.useIn(0)
		f.deletedAgo(0)
		f.expireBy(keepFor(2))
		if _, err := f.Ruling(1); err != nil || f.fates() != "kept kept kept" {
			t.Errorf("after a run %d days off, the steps are %s, and the ruling gives %v", days, f.fates(), err)
		}
		f.useIn(1, 2, 3, 4)
		if f.expireBy(keepFor(2)); strings.Contains(f.fates(), "kept") {
			t.Errorf("four days after a run %d days off, the steps are %s", days, f.fates())
		}
	}
}

func TestDaysAreWorkedOutForAJournalThatHasNone(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(90*day, 60*day, 50*day, 3*day, 2*day, day)
	for id := range StepID(6) {
		f.check(f.update(id+1, func(step *Step) { step.Day = 0 }))
	}
	f.check(errors.Join(f.write(kv.Write{Key: schema.Key(schema.CalendarTag)}), f.Close()))
	f.openStore()
	if f.expireBy(keepFor(4)); f.fates() != "EXPIRED_AGE EXPIRED_AGE kept kept kept kept" {
		t.Errorf("got %s", f.fates())
	}
}

func TestStepWithoutADayCountsAsNew(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(0)
	f.check(f.update(1, func(step *Step) { step.Day = 0 }))
	if f.expireBy(keepFor(1)); f.fates() != "kept" {
		t.Fatalf("at once, it is %s", f.fates())
	}
	f.useIn(1, 2)
	if f.expireBy(keepFor(1)); f.fates() != "EXPIRED_AGE" {
		t.Errorf("in the end, it is %s", f.fates())
	}
}

func TestExpiredStepIsForgottenInTheEnd(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(200*day, 40*day)
	f.expireBy(keepFor(30))
	f.check(errors.Join(f.update(1, func(step *Step) { step.Expiry.Day -= tombstoneDays + 1 }), f.flush()))
	f.expireBy(keepFor(30))
	f.deletedAgo(0)
	if newest, _ := f.Steps(Newest, 1); f.fates() != "EXPIRED_AGE kept" || newest[0].ID != 3 {
		t.Fatalf("got %s, up to step %d", f.fates(), newest[0].ID)
	}
}

func TestOnlyCopiesGoForTheQuotaADayAfterTheWarning(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(0, 0, 0, 0)
	tight := ExpireRequest{Retention: policy.Retention{Days: 30, MaxBytes: 5 * fileSize / 2}, IfDue: true}
	expect := func(when, paths, says string) {
		t.Helper()
		f.expireBy(tight)
		if kept, heard := f.keptPaths(), f.hear(); kept != paths || !strings.Contains(heard, says) || says == "" && heard != "" {
			t.Fatalf("%s, it keeps %q and says %q", when, kept, heard)
		}
	}
	f.expireBy(tight)
	f.useIn(1, 2, 3)
	expect("with nobody warned", "f4 f3 f2 f1", "will drop the only copy of 2 deleted files")
	expect("on the same day", "f4 f3 f2 f1", "")
	f.useIn(5)
	expect("a day later", "f4 f3", "has dropped 2 deleted files")
	expect("after that", "f4 f3", "")
}

func TestCachesGoAfterADayAndTheRestOfTheirStepStays(t *testing.T) {
	f := newFixture(t)
	id, err := f.StartStep(KindCommand, "", "git clean")
	f.check(err)
	for name, cache := range map[string]string{"env": "", "product": "target"} {
		f.check(os.WriteFile(filepath.Join(f.dir, name), noise(fileSize), 0o644))
		f.check(Editor{Recorder{Store: f.Store, Step: id, Cache: cache}}.Remove(disk.Place{Dir: f.Root(), Name: name, Path: name}, false))
	}
	f.useIn(3)
	if f.expireBy(keepFor(30)); len(strings.Fields(f.keptPaths())) != 2 {
		t.Fatalf("after a weekend, it keeps %q", f.keptPaths())
	}
	f.useIn(4)
	done := f.expireBy(keepFor(30))
	step, err := FindStep(f, id)
	if f.check(err); f.keptPaths() != "env" || done.Versions != 1 || step.Thinned != 1 || step.HoldsCache || step.ShownState() != StateRestorable {
		t.Errorf("after a day of use, it keeps %q of %+v, and reports %+v", f.keptPaths(), step, done)
	}
}

func TestAutomaticExpiryLooksOnceADayUnlessSomethingChanges(t *testing.T) {
	f := newFixture(t)
	request := keepFor(30)
	request.IfDue = true
	f.expireBy(request)
	f.deletedAgo(40*day, 20*day)
	if f.expireBy(request); f.fates() != "kept kept" {
		t.Fatalf("it looked again on the same day: %s", f.fates())
	}
	f.useIn(1)
	if f.expireBy(request); f.fates() != "EXPIRED_AGE kept" {
		t.Fatalf("on the next day: %s", f.fates())
	}
	request.Days = 10
	if f.expireBy(request); f.fates() != "EXPIRED_AGE EXPIRED_AGE" {
		t.Fatalf("with a shorter age: %s", f.fates())
	}
}

func TestOlderThanGoesByTheClock(t *testing.T) {
	f := newFixture(t)
	f.deletedAgo(3*time.Hour, time.Hour)
	request := keepFor(30)
	request.OlderThan = new(2 * time.Hour)
	if f.expireBy(request); f.fates() != "EXPIRED_AGE kept" {
		t.Errorf("got %s", f.fates())
	}
}

func TestAutomaticExpiryTakesNothingThatPackingWouldShrink(t *testing.T) {
	f := newFixture(t)
	file, err := os.Create(filepath.Join(f.dir, "busy"))
	f.check(err)
	defer file.Close()
	const size = 512 << 10
	_, err = file.Write(noise(size))
	f.check(err)
	count := int(WorthPacking/size) + 1
	for i := range count {
		id, err := f.StartStep(KindCommand, "", "write")
		f.check(err)
		_, err = Recorder{Store: f.Store, Step: id}.Modify(OpOverwrite, File{FD: int(file.Fd()), Path: "busy"}, func() error {
			_, err := file.WriteAt([]byte{byte(i)}, 0)
			return err
		})
		f.check(err)
	}
	request := ExpireRequest{Retention: policy.Retention{Days: 30, MaxBytes: 4 * size}, IfDue: true}
	if done := f.expireBy(request); done.Versions > 0 || f.Backlog() == 0 {
		t.Fatalf("with a large backlog, it packed or thinned: %+v", done)
	}
	request.IfDue = false
	if done := f.expireBy(request); len(strings.Fields(f.keptPaths())) != count || done.Held > request.MaxBytes {
		t.Errorf("when asked, it did not pack first: %+v", done)
	}
}
