package journal

import (
	"errors"
	"testing"
	"time"

	"guardfs/internal/disk"
	"guardfs/journal/internal/schema"
	"guardfs/journal/retention"
	"guardfs/journal/rulings"
	"guardfs/policy"
)

// age moves a ruling, and its grant if it has one, into the past.
func (f *fixture) age(id uint64, by time.Duration) {
	ruling, err := f.Ruling(id)
	f.check(err)
	ruling.Day -= retention.Day(by / day)
	if ruling.Time = disk.TimeOf(time.Now().Add(-by)); ruling.Granted != nil {
		ruling.Granted = &ruling.Time
	}
	f.check(f.write(schema.Put(schema.Key(schema.RulingTag, id), ruling)))
}

func TestGrantLapses(t *testing.T) {
	f := newFixture(t)
	for age, holds := range map[time.Duration]bool{rulings.GrantLife - time.Minute: true, rulings.GrantLife + time.Minute: false} {
		id, err := f.Record(rulings.Ruling{Digest: "call", Decision: policy.Block})
		f.check(errors.Join(err, f.Grant(id)))
		f.age(id, age)
		if taken, err := f.TakeGrant("call"); err != nil || (taken == id) != holds {
			t.Errorf("a grant of ruling %d that is %v old gives %d, %v", id, age, taken, err)
		}
	}
}

func TestOldRulingsExpireButTheirNumbersAreNotReused(t *testing.T) {
	f := newFixture(t)
	for range 2 {
		id, err := f.Record(rulings.Ruling{})
		f.check(err)
		f.age(id, 91*day)
	}
	_, err := f.Expire(f.Context(), keepFor(30))
	f.check(err)
	if _, err := f.Ruling(1); !errors.Is(err, ErrNotFound) {
		t.Errorf("the first ruling gives %v", err)
	}
	if id, err := f.Record(rulings.Ruling{}); id != 3 {
		t.Errorf("the next ruling is %d, %v", id, err)
	}
}
