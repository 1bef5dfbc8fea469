package journal

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"guardfs/internal/disk"
	"guardfs/policy"
)

// clearedAgo adds a step that deleted a key and a large build product from a cache, that long ago.
func (f *fixture) clearedAgo(age time.Duration) StepID {
	id, err := f.StartStep(KindCommand, "", "rm -r target")
	f.check(err)
	for name, size := range map[string]int{"key": 10, "product": 8 * fileSize} {
		f.check(os.WriteFile(filepath.Join(f.dir, name), make([]byte, size), 0o644))
		f.check(Editor{Recorder{Store: f.Store, Step: id, Cache: "target"}}.Remove(disk.Place{Dir: f.Root(), Name: name, Path: name}, false))
	}
	then := disk.TimeOf(time.Now().Add(-age))
	f.check(f.update(id, func(step *Step) { step.Start, step.End = then, then }))
	return id
}

func TestCachesNeverPushOutALoss(t *testing.T) {
	for name, c := range map[string]struct {
		age     time.Duration
		product Keeping
	}{"they expire first": {2 * day, Purged}, "but not in their first day": {time.Hour, Kept}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.deletedAgo(5 * day)
			cleared := f.clearedAgo(c.age)
			done, err := f.Expire(f.Context(), ExpireBy(policy.Retention{Days: 30, MaxBytes: 2 * fileSize}))
			f.check(err)
			if loss, err := FindStep(f, 1); err != nil || loss.State != StateRestorable {
				t.Errorf("the older loss is %s (%v)", loss.State, err)
			}
			for change, err := range AllChanges(f, cleared) {
				f.check(err)
				if want := map[string]Keeping{"key": Kept, "product": c.product}[change.Path]; change.Content != want {
					t.Errorf("the content of %s is %d, want %d", change.Path, change.Content, want)
				}
			}
			if usage, err := f.Usage(); err != nil || usage.Bytes != done.Held {
				t.Errorf("it reported %d bytes, and holds %d (%v)", done.Held, usage.Bytes, err)
			}
		})
	}
}
