package service

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"guardfs/journal"
	"guardfs/journal/layout"
	"guardfs/policy"
)

type countedExpiries struct {
	Expirer
	count int
}

func (c *countedExpiries) Expire(context.Context, journal.ExpireRequest) (journal.Reclaimed, error) {
	c.count++
	return journal.Reclaimed{}, nil
}

func TestExpiryIsDueAtAStartAndThenHourly(t *testing.T) {
	dir := t.TempDir()
	store, err := OpenStore(dir, journal.Options{Create: true}, false, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, c := range []struct {
		name          string
		age           time.Duration // of the stamp; 0 leaves it as it is
		starting, due bool
	}{
		{name: "never before", due: true},
		{name: "just done"},
		{name: "at a start", starting: true, due: true},
		{name: "within the hour", age: 59 * time.Minute},
		{name: "after an hour", age: 61 * time.Minute, due: true},
		{name: "just done again"},
		{name: "with the clock put back", age: -48 * time.Hour, due: true},
	} {
		if then := time.Now().Add(-c.age); c.age != 0 {
			if err := os.Chtimes(filepath.Join(store.Dir().Path(), layout.ExpiryStamp), then, then); err != nil {
				t.Fatal(err)
			}
		}
		counted := &countedExpiries{Expirer: store}
		if _, err := ExpireIfDue(counted, policy.Default().Retention, c.starting); err != nil || (counted.count == 1) != c.due {
			t.Errorf("%s: %d expiries, and %v", c.name, counted.count, err)
		}
	}
}
